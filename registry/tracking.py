"""Studies in MLflow: a parent run for each, and a child run per cell."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from socket import gethostname
from typing import Any

from mlflow.entities import Metric, Param

from cvrflow import __version__
from cvrflow.components.model.card import Figures
from cvrflow.components.model.recipe import digest
from cvrflow.components.study.cells import Cell
from cvrflow.infra.settings import Settings
from cvrflow.registry.client import connect, experiment_id, reaching_mlflow

_HOME_TAG = "cvrflow.home"
_SUMMARY = ("auc", "median_auc", "log_loss", "normalized_entropy", "calibration", "top_tenth", "seconds", "windows")


class StudyTracker:
    def __init__(self, settings: Settings, dataset: str, simulated: bool) -> None:
        self._client = connect(settings)
        self._experiment = experiment_id(self._client, settings, dataset)
        self._lineage = {"dataset": dataset, "preset": settings.preset, "seed": settings.seed, "version": __version__}
        self._tags = {_HOME_TAG: digest(gethostname(), str(settings.home)), "simulated": str(simulated).lower()}
        self.run_id = ""

    def start(self, snapshots: str) -> None:
        """The caller holds the dataset's lock, so any run of this home that still seems to go on was killed."""
        ours = f"attributes.status = 'RUNNING' and tags.`{_HOME_TAG}` = '{self._tags[_HOME_TAG]}'"
        for run in self._client.search_runs([self._experiment], ours):
            self._client.set_terminated(run.info.run_id, "FAILED")
        name = f"{self._lineage['preset']} study {time.strftime('%Y-%m-%d %H:%M')}"
        self.run_id = self._create(name, {}, {"snapshot": snapshots}, [])

    def log_cell(self, cell: Cell) -> None:
        recipe, traffic = cell.recipe, cell.track.traffic
        parts = {"encoder": recipe.encoder, "balancer": recipe.balancer, "learner": recipe.learner}
        params = {
            "stage": cell.track.stage,
            "traffic": traffic.name,
            "variant": traffic.variant,
            **({"source": traffic.source} if traffic.source else {}),
            **{kind: part.name for kind, part in parts.items()},
            **{f"{kind}.{key}": value for kind, part in parts.items() for key, value in part.params.items()},
            "length": recipe.length,
            "snapshot": traffic.snapshot.digest,
        }
        metrics = _summary(cell.figures)
        for step, window in enumerate(cell.track.windows):
            if outcome := cell.outcomes.get(window):
                metrics += _metrics({"window_auc": outcome.score.auc, "window_seconds": outcome.seconds}, step)
        tags = {"mlflow.parentRunId": self.run_id, "ended": "complete" if cell.complete else "stopped by racing"}
        if cell.failure:
            tags |= {"ended": "failed", "failure": cell.failure}
        name = f"stage {cell.track.stage}: {traffic}: {recipe}"
        with reaching_mlflow():
            self._client.set_terminated(self._create(name, tags, params, metrics), "FAILED" if cell.failure else None)

    def log_result(self, verdicts: Mapping[str, str], fits: int, seconds: float, report: Path) -> None:
        note = "\n".join(f"    {traffic}: {verdict}" for traffic, verdict in verdicts.items())  # indented: not markup
        with reaching_mlflow():
            self._client.set_tag(self.run_id, "mlflow.note.content", note[:5000])
            self._client.log_batch(self.run_id, _metrics({"fits": fits, "study_seconds": seconds}))
            self._client.log_artifact(self.run_id, str(report))

    def end(self, status: str) -> None:
        with reaching_mlflow():
            self._client.set_terminated(self.run_id, status)

    def _create(self, name: str, tags: dict[str, str], params: Mapping[str, Any], metrics: list[Metric]) -> str:
        run_id: str = self._client.create_run(self._experiment, tags=self._tags | tags, run_name=name[:240]).info.run_id
        values = [Param(key, str(value)[:500]) for key, value in {**self._lineage, **params}.items()]
        self._client.log_batch(run_id, metrics, values)
        return run_id


@contextmanager
def tracked_study(settings: Settings, dataset: str, snapshots: str, simulated: bool) -> Iterator[StudyTracker]:
    with reaching_mlflow():
        tracker = StudyTracker(settings, dataset, simulated)
        tracker.start(snapshots)
    try:
        yield tracker
    except BaseException as error:
        tracker.end("FAILED" if isinstance(error, Exception) else "KILLED")
        raise
    tracker.end("FINISHED")


def _summary(figures: Figures) -> list[Metric]:
    low, high = figures.auc_interval or (None, None)
    return _metrics({name: getattr(figures, name) for name in _SUMMARY} | {"auc_low": low, "auc_high": high})


def _metrics(values: Mapping[str, float | None], step: int = 0) -> list[Metric]:
    now = int(time.time() * 1000)
    return [Metric(name, float(value), now, step) for name, value in values.items() if value is not None]
