"""Run the loop, a study or a single backtest. Each returns what its command prints with --json."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cvrflow.components.errors import InputError
from cvrflow.infra.settings import Settings, load_settings

if TYPE_CHECKING:
    from pandas import DataFrame

    from cvrflow.components.report.record import Record, TrafficRecord
    from cvrflow.infra.files.read import Source

Config = str | Path | None


def run(
    *data: "str | Path | Sequence[str | Path] | DataFrame", stored: bool = False, config: Config = None, **options: Any
) -> dict[str, Any]:
    """Validate, study and promote: on files, folders or a DataFrame; on the `stored` events; or on the config's source.

    Options are the command's, such as `target="sale"` or `preset="quick"`.
    """
    return _loop(data, stored, load_settings(config, **options), promote=True)


def study(
    *data: "str | Path | Sequence[str | Path] | DataFrame", stored: bool = False, config: Config = None, **options: Any
) -> dict[str, Any]:
    """The same as `run`, without collecting or promoting."""
    return _loop(data, stored, load_settings(config, **options), promote=False)


def backtest(
    *data: "str | Path | Sequence[str | Path] | DataFrame",
    encoder: str | None = None,
    balancer: str = "none",
    learner: str = "logistic",
    train_rows: int | str = 50_000,
    test_rows: int = 3_000,
    windows: int | None = None,
    config: Config = None,
    **options: Any,
) -> dict[str, Any]:
    """One recipe on the first `windows` rolling windows of each traffic type. Records nothing and starts no server.

    A part may carry parameters, as in `learner="xgboost(rounds=50)"`.
    """
    from cvrflow.components.study.plan import single_recipe
    from cvrflow.infra.backtesting import backtest_recipe
    from cvrflow.infra.sources import from_files

    settings = load_settings(config, **options)
    recipe = single_recipe(encoder, balancer, learner, train_rows, settings.preset)
    source = _source(data)
    if source is None and not settings.paths:
        raise InputError("Give a log to backtest on.")
    clicks = from_files(settings.paths if source is None else source, settings)
    return backtest_recipe(clicks, recipe, test_rows, windows, settings)


def report(config: Config = None, **options: Any) -> dict[str, Any]:
    """Draw the newest study's report again, with the newest monitoring."""
    from cvrflow.infra.store.reports import latest_report, reported_datasets

    settings = load_settings(config, **options)
    known = reported_datasets(settings.state)
    if not known:
        raise InputError("There is no study yet. Run `cvrflow run FILE` first.")
    dataset = settings.dataset or known[0]
    if dataset not in known:
        raise InputError(f'The dataset "{dataset}" has no study. Choose from: {", ".join(known)}.')
    return {"dataset": dataset, "report": str(latest_report(settings.state, dataset))}


def _source(data: Sequence[Any]) -> "Source | None":
    """Paths, given one by one or as a list, or one DataFrame."""
    from cvrflow.infra.files.read import as_source

    source: Source = as_source(data[0] if len(data) == 1 else data)
    return None if isinstance(source, list) and not source else source


def _loop(data: Sequence[Any], stored: bool, settings: Settings, promote: bool) -> dict[str, Any]:
    from cvrflow.infra.services.session import running, starting

    started = time.monotonic()
    with starting(settings, "prefect"):  # it boots while the files are read
        from cvrflow.components.study.plan import make_plan
        from cvrflow.infra.sources import from_files, refuse_both

        source = _source(data)
        refuse_both(source is not None, stored)
        make_plan(settings.preset, settings.matrix, settings.race)
        clicks = None if source is None else from_files(source, settings, apart=settings.preset == "paper")
        with running(settings, "prefect"):
            from cvrflow.flows.run import run as run_flow

            finished = run_flow(settings, stored, promote, clicks, started)
    return _result(finished.record) | {"seconds": round(time.monotonic() - started, 2), "report": str(finished.report)}


def _result(record: "Record") -> dict[str, Any]:
    schema = record.schema
    roles = {role: getattr(schema, role) for role in ("target", "time", "traffic", "sale_time", "id")}
    return {
        "dataset": record.dataset,
        "simulated": record.simulated,
        "rows": sum(traffic.rows for traffic in record.traffic.values()),
        "sales": sum(traffic.sales for traffic in record.traffic.values()),
        "fits": record.fits,
        "columns": roles | {"features": list(schema.features), "excluded": dict(schema.excluded)},
        "notes": record.notes,
        "traffic": {name: _traffic_result(traffic) for name, traffic in record.traffic.items()},
    }


def _traffic_result(traffic: "TrafficRecord") -> dict[str, Any]:
    standing, winner, figures = traffic.standing, traffic.winner, traffic.figures
    return {
        **{name: getattr(standing, name) for name in ("promoted", "reason", "model", "version")},
        **{kind: winner and getattr(winner, kind).name for kind in ("encoder", "balancer", "learner")},
        "length": winner and winner.length,
        "parameters": winner and winner.learner.params,
        **{name: getattr(figures, name) for name in ("auc", "auc_interval", "median_auc", "log_loss")},
        **{name: getattr(figures, name) for name in ("normalized_entropy", "calibration", "top_tenth")},
        "stage_two_sales": figures.sales,
        "baseline_auc": traffic.baseline and traffic.baseline.auc,
    }
