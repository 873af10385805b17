"""The loader module that MLflow calls for `mlflow.pyfunc.load_model` and `mlflow models serve`."""

from pathlib import Path
from typing import Any

from cvrflow.components.arrays import Floats
from cvrflow.components.scoring.scorer import ModelScorer
from cvrflow.infra.files.read import frame_table
from cvrflow.infra.settings import load_settings
from cvrflow.infra.store.models import load_state
from cvrflow.registry.lineup import scorer_for


class FrameScorer:
    def __init__(self, scorer: ModelScorer) -> None:
        self._scorer = scorer

    def predict(self, frame: Any, params: dict[str, Any] | None = None) -> Floats:
        return self._scorer.table(frame_table(frame))


def _load_pyfunc(path: str) -> FrameScorer:
    settings = load_settings()
    return FrameScorer(scorer_for(load_state(Path(path), settings.trusted), settings))
