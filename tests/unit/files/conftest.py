import pytest

from cvrflow.infra.files.source import snapshot_from_files
from cvrflow.infra.settings import load_settings


@pytest.fixture
def snapshot_of(tmp_path):
    """A snapshot of a file's text or bytes, a path or a DataFrame."""

    def build(log, name="log.csv", **flags):
        if isinstance(log, str | bytes):
            (tmp_path / name).write_bytes(log.encode() if isinstance(log, str) else log)
            log = tmp_path / name
        return snapshot_from_files(log if hasattr(log, "iloc") else [log], load_settings(**flags))

    return build
