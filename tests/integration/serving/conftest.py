import shutil

import pytest

from cvrflow.infra.settings import load_settings
from cvrflow.registry.champions import Registry
from tests.champions import published, trained


@pytest.fixture(scope="session")
def original_home(tmp_path_factory):
    """The dataset "clicks": BEST has versions 1 and 2, the champion; TEST has only a base rate."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        settings = load_settings(home=tmp_path_factory.mktemp("original") / "home")
        for seed in (1, 2):
            published(trained(seed), settings)
        Registry(settings).note_traffic("clicks", "TEST", 0.02, trained(1).schema)
    return settings.home


@pytest.fixture
def registry(original_home, home):
    """The test's own copy of that home."""
    shutil.copytree(original_home, home)
    return Registry(load_settings())
