"""The package as users get it. A build that loses the symlinks in src/ succeeds, and only this would tell."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
IMPORT_ALL = """
import importlib, pathlib, sys
sys.path.insert(0, sys.argv[1])
for name in sys.argv[2:]:
    assert pathlib.Path(importlib.import_module(name).__file__).is_relative_to(sys.argv[1]), name
from cvrflow.infra.services.deploying import definition
from cvrflow.infra.settings import load_settings
from prefect.flows import load_flow_from_entrypoint
for deployment in definition(load_settings())["deployments"]:
    print(load_flow_from_entrypoint(deployment["entrypoint"], use_placeholder_flow=False).name)
"""


def test_a_wheel_built_through_the_sdist_holds_every_module_and_the_deployments(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    clutter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    shutil.copytree(ROOT, source, symlinks=True, ignore=clutter)
    built = subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation"], cwd=source, capture_output=True, text=True
    )
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(installed)

    package = source / "src" / "cvrflow"
    folders = [package, *(link for link in package.iterdir() if link.is_symlink() and link.is_dir())]
    kinds = {".py", ".jinja", ".css", ".js", ".html", ".toml"}
    needed = {
        path.relative_to(package.parent) for folder in folders for path in folder.rglob("*") if path.suffix in kinds
    }
    assert [path for path in needed if not (installed / path).is_file()] == []
    assert (installed / "cvrflow" / "prefect.yaml").read_text() == (ROOT / "prefect.yaml").read_text()

    modules = [path.with_suffix("") for path in needed if path.suffix == ".py" and path.stem != "__main__"]
    names = sorted(".".join(module.parts).removesuffix(".__init__") for module in modules)
    imported = subprocess.run([sys.executable, "-c", IMPORT_ALL, installed, *names], capture_output=True, text=True)
    assert imported.returncode == 0, imported.stderr
    assert "cvrflow.registry.pyfunc" in names
    assert "cvrflow-study" in imported.stdout.split()
