import subprocess
import sys

import numpy as np
import pytest

from cvrflow.infra.store.models import save_state
from tests.learner_contract import TRAIN, fitted


def test_saved_models_score_alike_in_a_new_process(tmp_path):
    names = ["forest", "ozaboost", "ftrl", "hoeffding_tree", "adaptive_forest", "sklearn.naive_bayes.BernoulliNB"]
    expected = []
    for name in names:
        save_state(model := fitted(name, TRAIN[:500]), tmp_path / name)
        expected.append(model.predict(np.array([[0, 1, 2]], np.int32), np.array([[0.9]]))[0])
    code = """
import pathlib, sys, numpy as np
from cvrflow.infra.store.models import load_state
for name in sys.argv[1:]:
    print(load_state(pathlib.Path(name)).predict(np.array([[0, 1, 2]], np.int32), np.array([[0.9]]))[0])
"""

    output = subprocess.run([sys.executable, "-c", code, *names], capture_output=True, text=True, check=True).stdout

    assert [float(line) for line in output.split()] == pytest.approx(expected, abs=1e-12)
