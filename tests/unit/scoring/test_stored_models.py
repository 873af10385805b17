import json
import pickle
import shutil

import numpy as np
import pytest

from cvrflow.components.errors import InputError
from cvrflow.components.learners.catalogue import LEARNERS, SHORTCUTS
from cvrflow.components.learners.deep.variants import VARIANTS
from cvrflow.components.model.state import FORMAT
from cvrflow.components.scoring.scorer import ModelScorer
from cvrflow.infra.store.models import ARRAYS, DOCUMENT, load_state, save_state, state_digest
from tests.unit.scoring.samples.generate import SAMPLES

LOGISTIC = SAMPLES / "format-1" / "logistic"


@pytest.mark.parametrize(
    "folder", sorted(SAMPLES.glob("format-*/*")), ids=lambda path: f"{path.parent.name}-{path.name}"
)
def test_a_model_from_an_earlier_release_loads_and_scores_alike(folder, tmp_path):
    expected = json.loads((folder / "synthetic_scores.json").read_text())
    save_state(load_state(folder), tmp_path / "again")
    for saved in (folder, tmp_path / "again"):
        assert ModelScorer(load_state(saved)).records(expected["clicks"]) == pytest.approx(expected["scores"], abs=1e-6)


def test_every_built_in_family_has_a_sample_in_the_present_format():
    sampled = {folder.name for folder in SAMPLES.glob(f"format-{FORMAT}/*")}
    assert set(LEARNERS) - set(SHORTCUTS) - set(VARIANTS) <= sampled
    assert sampled & set(VARIANTS)


@pytest.fixture
def saved(tmp_path):
    return shutil.copytree(LOGISTIC, tmp_path / "saved")


def test_a_model_from_a_newer_release_is_refused(saved):
    document = json.loads((saved / DOCUMENT).read_text())
    (saved / DOCUMENT).write_text(json.dumps(document | {"format": FORMAT + 1}))
    with pytest.raises(InputError, match="newer cvrflow"):
        load_state(saved)


@pytest.mark.parametrize("name", [DOCUMENT, ARRAYS])
@pytest.mark.parametrize("kept", [None, 0, 100])
def test_a_missing_or_cut_file_is_a_clear_error(saved, name, kept):
    if kept is None:
        (saved / name).unlink()
    else:
        (saved / name).write_bytes((saved / name).read_bytes()[:kept])
    assert state_digest(saved) != state_digest(LOGISTIC)
    with pytest.raises(InputError, match="damaged"):
        load_state(saved)


def test_loading_runs_no_pickle(saved, monkeypatch):
    np.savez(saved / ARRAYS, a0=np.array([{"an": "object"}]))
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("a pickle was read"))
    with pytest.raises(InputError, match="damaged"):
        load_state(saved)
