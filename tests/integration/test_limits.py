"""Input far beyond a limit is refused by a command that has too little memory and time to take it in."""

import gzip
import resource
from pathlib import Path

import pytest

GIB = 2**30
GRID = ", ".join(f"{name} = {list(range(1, 1001))}" for name in ("trees", "min_leaf", "candidates"))


def endless(start, filler):
    """Eight gibibytes once unpacked."""
    return gzip.compress(start) + gzip.compress(filler * (2**24 // len(filler))) * 512


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (3 * GIB, 3 * GIB))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [
        ("columns.csv.gz", b"sale", b",column"),
        ("cell.csv.gz", b"sale,site\n1,a\n0,", b"x"),
        ("late cell.csv.gz", b"sale,site\n" + b"1,a\n" * 500_000 + b"0,", b"x"),
        ("nested.jsonl.gz", b'{"sale": 1, "a": ', b"["),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_endless_file_is_refused(cli, name, start, filler):
    Path(name).write_bytes(endless(start, filler))
    done = cli("validate", name, preexec_fn=capped)
    assert (done.returncode, name in done.stderr, "limit" in done.stderr) == (2, True, True), done.stderr


def test_a_billion_recipes_are_refused(cli):
    Path("cvrflow.toml").write_text(f'[matrix]\nlearners = [{{ name = "forest", grid = {{ {GRID} }} }}]')
    done = cli("study", "clicks.csv", preexec_fn=capped)
    assert (done.returncode, "5,000" in done.stderr) == (2, True), done.stderr
