"""A saved model as an MLflow model: a pyfunc with a signature, a loader module and the card."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import msgspec

from cvrflow import __version__
from cvrflow.components.model.card import ModelCard
from cvrflow.components.scoring.scorer import ModelScorer
from cvrflow.infra.settings import Settings
from cvrflow.infra.store.models import state_digest
from cvrflow.registry.client import experiment_named
from cvrflow.registry.entries import CARD_TAG, DIGEST_TAG, FORMAT, FORMAT_TAG, model_name

if TYPE_CHECKING:
    from mlflow import MlflowClient

SAVED = "state"  # the name of a saved model's folder, which it keeps inside the package
_EXPERIMENT = "cvrflow models"


def upload(
    client: "MlflowClient", settings: Settings, saved: Path, scorer: ModelScorer, card: ModelCard, description: str
) -> int:
    """Register a new version. It comes to exist in one step, after its files are in place."""
    name = model_name(card.dataset, card.traffic)
    # An MLflow server registers only files that belong to a run.
    run = client.create_run(experiment_named(client, settings, _EXPERIMENT), run_name=name).info
    client.set_terminated(run.run_id, "FAILED")  # which is true if this process is killed
    with TemporaryDirectory(dir=saved.parent) as scratch:
        package = Path(scratch) / "model"
        _write(package, saved, scorer)
        (package / "card.md").write_text(description, encoding="utf-8")
        (package / "card.json").write_bytes(msgspec.json.format(msgspec.json.encode(card)))
        client.log_artifacts(run.run_id, str(package), "model")
    client.set_terminated(run.run_id, "FINISHED")
    tags = {
        FORMAT_TAG: FORMAT,
        DIGEST_TAG: state_digest(saved),
        CARD_TAG: msgspec.json.encode(card).decode(),
        "recipe": str(card.recipe),
    }
    version = client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id, tags, description=description)
    return int(version.version)


def download(client: "MlflowClient", name: str, number: int, folder: Path) -> Path:
    """Fetch a version's saved model into a folder, and say where it lies."""
    run_id = client.get_model_version(name, str(number)).run_id
    return Path(client.download_artifacts(run_id, f"model/data/{SAVED}", str(folder)))


def _write(package: Path, saved: Path, scorer: ModelScorer) -> None:
    from mlflow.models import ModelSignature
    from mlflow.pyfunc import save_model
    from mlflow.types.schema import AnyType, ColSpec, Schema

    # pandas reads one id column as integers, floats or text, depending on the file. MLflow would refuse all
    # but the declared type, so the signature fixes the names and leaves the values to the model.
    inputs = Schema([ColSpec(AnyType(), name, required=name in scorer.columns) for name in scorer.reads])
    # It warns that there is no input example, which would put a real click into the registry.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        save_model(
            str(package),
            loader_module="cvrflow.registry.pyfunc",
            data_path=str(saved),
            signature=ModelSignature(inputs, Schema([ColSpec("double", "probability")])),
            pip_requirements=[f"cvrflow=={__version__}"],
        )
