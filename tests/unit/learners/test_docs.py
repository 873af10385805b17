import re
import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pytest

from cvrflow.components.model.fitting import Training
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.study.matrix import Matrix
from tests.learner_contract import TEST, TRAIN, are_probabilities

PAGE = (Path(__file__).parents[3] / "docs" / "components.md").read_text()


@pytest.mark.parametrize("example", re.findall(r"```toml\n(\[matrix\].*?)```", PAGE, re.DOTALL), ids=["own", "outside"])
def test_the_matrices_train(example):
    matrix = msgspec.convert(tomllib.loads(example)["matrix"], Matrix)
    for balancer in matrix.balancers:
        for learner in matrix.learners:
            model = Training(TRAIN[:150], 0).fit(Recipe.of(matrix.encoders[0], balancer, learner))[0]

            assert are_probabilities(model.predict_rows(TEST[:5]))


def test_the_example_learner_works():
    names = {"__name__": __name__}
    exec(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[0], names)

    predictor = names["FirstColumn"]().fit(TRAIN, np.random.default_rng(0))

    assert predictor.predict(TRAIN.codes, TRAIN.numbers).mean() == pytest.approx(TRAIN.rate, abs=0.01)
