"""The learners that are too slow to import for the unit tests."""

import pytest

from cvrflow.components.learners.deep.variants import VARIANTS
from tests.learner_contract import Contract


class TestDeepLearner(Contract):
    @pytest.fixture(params=list(VARIANTS))
    def name(self, request):
        pytest.importorskip("torch")
        return request.param
