import pytest

from cvrflow.components.learners.catalogue import LEARNERS
from cvrflow.components.learners.deep.variants import VARIANTS
from tests.learner_contract import Contract


class TestLearner(Contract):
    @pytest.fixture(params=[name for name in LEARNERS if name not in VARIANTS])
    def name(self, request):
        return request.param
