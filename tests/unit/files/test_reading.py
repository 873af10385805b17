import csv
import gzip
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cvrflow.components.data.reading import Reading
from cvrflow.components.errors import InputError
from cvrflow.infra.files.formats import DEEPEST_JSON, LARGEST_CELL, MOST_COLUMNS
from cvrflow.infra.files.read import read_batches, read_log
from cvrflow.infra.files.write import batch_writer
from tests.synthetic import click_log

LOG = click_log(80, rate=0.3, delay=20, traffic=("BEST", "TEST")).assign(site=["007", "7", "NA", "Côte"] * 20)
CLEAN = LOG.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()


def text(*lines):
    return "\n".join(lines) + "\n"


AS_SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": LOG.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": LOG.to_csv(index=False, decimal=","),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": text("", HEADER, *LINES[:5], "", "  ", "," * 8, ",,", *LINES[5:], "," * 8),
    "title": text("Clicks, January", "", HEADER, *LINES),
    "padded title": text("Clicks" + "," * 8, "Exported,2024-02-01" + "," * 7, HEADER, *LINES),
    "group names": text("When,Where,What,,,How,Outcome,,Other", HEADER, *LINES),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "index": LOG.to_csv(),
    "index without a header cell": LOG.to_csv(index_label=False),
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after each data row": text(HEADER, *(line + "," for line in LINES)),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": LOG.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces before quotes": LOG.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "reordered columns": LOG[LOG.columns[::-1]].to_csv(index=False),
    "reversed rows": text(HEADER, *LINES[::-1]),
    "yes and no": LOG.assign(sale=LOG["sale"].map({0: "No", 1: "Yes"})).to_csv(index=False),
    "other times": LOG.to_csv(index=False, date_format="%d %b %Y %H:%M:%S"),
    "placeholders": LOG.to_csv(index=False, na_rep="NULL"),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_gives_the_clean_snapshot(snapshot_of, form):
    assert snapshot_of(AS_SAVED[form]).digest == snapshot_of(LOG).digest


def test_every_format_gives_the_same_snapshot(snapshot_of, tmp_path):
    LOG.to_parquet(tmp_path / "log.parquet")
    snapshots = [
        snapshot_of(tmp_path / "log.parquet"),
        snapshot_of(gzip.compress(CLEAN.encode()), "log.CSV.gz"),
        snapshot_of(LOG.to_json(orient="records", lines=True, date_format="iso"), "log.jsonl"),
        snapshot_of(text(*(json.dumps(row, default=str) for row in LOG.to_dict("records"))), "log.ndjson"),
        snapshot_of(CLEAN.encode("utf-16"), encoding="utf-16"),
        snapshot_of(CLEAN.encode("cp1252"), encoding="cp1252"),
        snapshot_of(LOG.set_index("click_time")),
        snapshot_of(LOG.astype({"country": "category", "sale": bool, "site": object})),
    ]
    assert {snapshot.digest for snapshot in snapshots} == {snapshot_of(CLEAN).digest}
    assert snapshot_of(CLEAN.replace("Côte", "Cote", 1)).digest != snapshot_of(CLEAN).digest


def test_letter_case_and_spaces_in_headers_change_no_role(snapshot_of):
    clean, shouted = snapshot_of(CLEAN), snapshot_of(text(HEADER.upper().replace("_", " "), *LINES), time="click_time")
    assert (shouted.schema.target, shouted.schema.sale_time) == ("SALE", "SALE TIME")
    np.testing.assert_equal(shouted.traffic["BEST"].codes, clean.traffic["BEST"].codes)


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet", "frame"])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["NA", "US", None], ["NA", "US", ""]),
        (["007", "7", "7"], ["007", "7", "7"]),
        ([42.0, None, 7.0], ["42", "", "7"]),
        ([2**53, 2**53 + 1, 2**64 - 1], ["9007199254740992", "9007199254740993", "18446744073709551615"]),
        (["top banner", "top_banner", 'a|b,"c"\n16:9'], ["top banner", "top_banner", 'a|b,"c"\n16:9']),
    ],
)
def test_values_are_text(snapshot_of, tmp_path, name, values, expected):
    frame = pd.DataFrame({"site": values, "sale": [0, 1, 0]})
    if name != "frame":
        with batch_writer(tmp_path / name) as write:
            write(pa.RecordBatch.from_pandas(frame))
    rows = snapshot_of(frame if name == "frame" else tmp_path / name).traffic["ALL"]
    assert rows.levels[0].take(rows.codes[:, 0]).to_pylist() == expected
    assert rows.levels[0].to_pylist() == sorted(set(expected))


def test_a_folder_is_matched_by_names_and_read_in_natural_order(snapshot_of, tmp_path):
    log, days = LOG.drop(columns=["click_time", "sale_time"]), tmp_path / "days"
    days.mkdir()
    log[:30].to_csv(days / "day-2.csv", index=False)
    log[30:60][log.columns[::-1]].rename(columns=str.upper).to_csv(days / "day-10.csv", index=False, sep=";")
    log[60:].to_parquet(days / "day-11.parquet")
    (days / "README.md").touch()
    (days / "_SUCCESS").touch()
    snapshot = snapshot_of(days)
    assert snapshot.digest == snapshot_of(log).digest
    assert "README.md" in snapshot.notes[0]


def test_a_file_that_is_named_in_two_ways_is_read_once(tmp_path):
    Path("days").mkdir()
    Path("days/a.csv").write_text(CLEAN)
    paths = [Path("days"), tmp_path / "days/a.csv", Path("days/../days")]
    assert len(read_log(paths, Reading())) == len(read_log(paths[::-1], Reading())) == len(LOG)


def test_partition_folders_become_columns(snapshot_of, tmp_path):
    LOG.to_parquet(tmp_path / "parts", partition_cols=["traffic"], index=False)
    assert snapshot_of(tmp_path / "parts").digest == snapshot_of(LOG).digest


def test_what_is_skipped_or_lacking_is_said(snapshot_of, tmp_path):
    assert "line 3" in snapshot_of(AS_SAVED["title"]).notes[0]
    (tmp_path / "days").mkdir()
    LOG[:40].to_csv(tmp_path / "days/1.csv", index=False)
    LOG[40:].drop(columns="site").to_csv(tmp_path / "days/2.csv", index=False)
    assert '2.csv lacks "site"' in snapshot_of(tmp_path / "days").notes[0]
    LOG[40:].drop(columns="sale").to_csv(tmp_path / "days/2.csv", index=False)
    with pytest.raises(InputError, match=r'2.csv, line 2: column "sale" is empty'):
        snapshot_of(tmp_path / "days")


NESTED = '{"sale": 1, "a": %s}'
REFUSED = {
    "short row": ("log.csv", text(HEADER, *LINES[:3], "", "a,b", *LINES[3:]), "line 6 has 2 cells"),
    "long row": ("log.csv", text(HEADER, *LINES, LINES[0] + ",x"), "line 82 has 10 cells"),
    "long rows": ("log.csv", "click_id,site,sale\nc0,s0,1,0\nc1,s1,0,1\n", "line 2 has 4 cells"),
    "open quote": ("log.csv", 'sale,site\n0,a\n1,"b\n0,c\n1,d\n', "line 3 opens a quote"),
    "two stray quotes": ("log.csv", 'site,sale\na,0\n"b,1\nc,0\n"d,1\n', "line 3 opens a quote"),
    "bad label": ("log.csv", 'Title\nsite,sale\n"a\nb",0\n\nc,1\nd,pending\n', 'line 7: column "sale" holds "pending"'),
    "no time": ("log.csv", text(HEADER, *LINES, LINES[0][19:]), 'line 82: column "click_time" is empty'),
    "bad time": ("log.csv", text(HEADER, *LINES, "noon" + LINES[0][19:]), 'line 82: column "click_time" holds "noon"'),
    "no traffic": ("log.csv", "traffic,a,sale\nBEST,a,0\n,a,1\n", 'line 3: column "traffic" is empty'),
    "comma": ("log.csv", 'bid,sale\n"1,234",0\n"2,500",1\n', "--decimal"),
    "point": ("log.csv", "bid;sale\n1.234;0\n2,5;1\n", "point may mark thousands"),
    "points": ("log.csv", text("ip;sale", *(f"{n}.540;0\n{n};1" for n in range(1, 9))), "point may mark thousands"),
    "same name": ("log.csv", "a,a ,sale\n1,2,0\n", 'several columns called "a"'),
    "no header": ("log.csv", text(*LINES), "first row must name the columns"),
    "no bytes": ("log.csv", "", "is empty"),
    "cp1252": ("log.csv", CLEAN.encode("cp1252"), "--encoding"),
    "late cp1252": ("log.csv", b"a,sale\n" + b"x,0\n" * 30_000 + b"\xf4,1\n", "--encoding"),
    "uneven cp1252": ("log.csv", b"a,sale\n" + b"x,0\n" * 30_000 + b"\xf4\n", "--encoding"),
    "utf-16": ("log.csv", CLEAN.encode("utf-16-le"), "--encoding"),
    "cut gzip": ("log.csv.gz", gzip.compress(CLEAN.encode())[:-200], "cannot be read"),
    "no Parquet": ("log.parquet", CLEAN, "cannot be read"),
    "workbook": ("log.xlsx", "PK", "Save it as CSV"),
    "cut JSON": ("log.jsonl", '{"sale": 1}\n\n{"sale', "line 3 is not a JSON object"),
    "JSON label": ("log.jsonl", '{"sale": 0}\n\n{"sale": 7}', 'line 3: column "sale" holds "7"'),
    "wide": ("log.csv", ",".join(f"c{index}" for index in range(MOST_COLUMNS + 1)), "limit is 2,000"),
    "many keys": ("log.jsonl", text(*(f'{{"c{index}": 1}}' for index in range(MOST_COLUMNS + 1))), "limit is 2,000"),
    "large cell": ("log.csv", f"a,sale\n{'x' * (LARGEST_CELL + 1)},0\n", "limit is 1,048,576"),
    "large row": ("log.csv", "a,sale\n" + "x,0\n" * 300 + "x" * 5 * LARGEST_CELL, "line 302 is over the limit"),
    "deep": ("log.jsonl", NESTED % ("[" * DEEPEST_JSON + "]" * DEEPEST_JSON), "nested deeper"),
    "bottomless": ("log.jsonl", NESTED % ("[" * 100_000), "nested deeper"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_fault_is_named(snapshot_of, fault):
    name, content, message = REFUSED[fault]
    with pytest.raises(InputError, match=re.escape(message)):
        snapshot_of(content, name)


def test_options_settle_what_is_ambiguous(snapshot_of):
    def bids(**flags):
        return snapshot_of(REFUSED["comma"][1], numeric="bid", **flags).traffic["ALL"].numbers.ravel().tolist()

    assert (bids(decimal=","), bids(decimal=".")) == ([1.234, 2.5], [1234, 2500])
    assert snapshot_of(CLEAN.replace(",", "^"), separator="^").digest == snapshot_of(CLEAN).digest


def test_no_row_is_lost_or_doubled_around_a_blank_line_far_down():
    rows = [f"{index},{'x' * 100}" for index in range(50_000)]
    Path("log.csv").write_text(text("n,a", *rows[:9], ",", "", *rows[9:45_000], "   ", *rows[45_000:]))
    assert read_log([Path("log.csv")], Reading())["n"].to_pylist() == list(map(str, range(50_000)))


def test_a_missing_file_is_named(snapshot_of):
    with pytest.raises(InputError, match=r"gone\.csv does not exist"):
        snapshot_of(Path("gone.csv"))


def test_a_key_that_comes_late_is_a_column_of_every_batch():
    Path("log.jsonl").write_text('{"a": 1}\n' * 10_001 + '{"a": "x", "b": {"c": [1]}}\n')
    batches = list(read_batches(Path("log.jsonl"), Reading()))
    assert [batch.schema.names for batch in batches] == [["a", "b"]] * 2
    assert batches[1].to_pydict() == {"a": ["1", "x"], "b": [None, '{"c":[1]}']}


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.tsv.zst", "out.parquet", "out.jsonl"])
def test_written_cells_keep_their_text(name):
    batch = pa.record_batch({"a,b": ["x", " 007", 'say "hi"', "1,5\t", "two\nlines", None], "p": ["0.10"] * 6})
    with batch_writer(Path(name)) as write:
        for part in (batch[:0], batch[:2], batch[2:]):
            write(part)
    assert read_log([Path(name)], Reading()).to_pydict() == batch.to_pydict()


def test_standard_output_gets_csv_with_few_quotes(capfd):
    with batch_writer(None) as write:
        write(pa.record_batch({"(column 1)": ["0", "1"], "site": ["a b", "c,d"], "p": [0.25, None]}))
    assert capfd.readouterr().out == ',site,p\n0,a b,0.25\n1,"c,d",\n'


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fail():
        with batch_writer(tmp_path / "out.csv") as write:
            write(pa.record_batch({"a": ["1"]}))
            raise KeyError

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyError):
        fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_quote_after_a_comma_inside_a_cell_is_not_taken_for_padding():
    Path("clicks.csv").write_text('title,site\n"a, ""b""", leading\n')
    [batch] = read_batches(Path("clicks.csv"), Reading())
    assert batch.to_pylist() == [{"title": 'a, "b"', "site": " leading"}]
