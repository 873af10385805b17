"""The commands `run`, `study`, `backtest`, `report` and `init`."""

import shlex
from pathlib import Path
from typing import Any

import click

from cvrflow.cli import options

_PRESETS = click.Choice(["default", "quick", "paper", "deep"])

stored = click.option("--stored", is_flag=True, help="Take the events in MongoDB.")
true_rate = click.option(
    "--true-rate", metavar="RATE", help="The real share of sales, if the log is a sample: 0.01 or BEST=0.01,TEST=0.005."
)
_fitting = options.together(
    true_rate,
    click.option("--seed", type=int, help="Same input and seed, same result.  [default: 0]"),
    click.option("--workers", type=int, help="Processes that fit.  [default: one per core]"),
    click.option("--scheduler", metavar="ADDRESS", help="Fit on this Dask scheduler's workers."),
    options.columns,
    options.common,
)
_studying = options.together(
    click.argument("paths", nargs=-1, type=Path),
    stored,
    options.dataset,
    click.option("--preset", type=_PRESETS, help="Which recipes to compare."),
    click.option(
        "--race/--no-race", default=None, help="Stop recipes that are clearly behind.  [default: not in paper]"
    ),
    click.option("--budget", metavar="DURATION", help="Widen or narrow the study to about this long, like 10m."),
    click.option(
        "--windows-per-task", type=int, help="Windows in one Prefect task; 1 gives one per window and recipe."
    ),
    _fitting,
)


@click.command()
@_studying
def run(paths: tuple[Path, ...], as_json: bool, **flags: Any) -> None:
    """Validate, study, and promote the winners that earn it.

    Works on exactly the given files or folders; with --stored, on the events in MongoDB; with neither, on the
    config's source. With no config either, it samples a simulated DSP as the dataset "demo".
    """
    from cvrflow.api import studies

    options.emit(studies.run(paths, **flags), as_json, _show_study)


@click.command()
@_studying
def study(paths: tuple[Path, ...], as_json: bool, **flags: Any) -> None:
    """Compare recipes, without collecting or promoting."""
    from cvrflow.api import studies

    options.emit(studies.study(paths, **flags), as_json, _show_study)


@click.command()
@click.argument("paths", nargs=-1, type=Path, metavar="FILE")
@click.option(
    "--encoder", help="Such as top10, onehot, idf or target.  [default: top10; onehot for blend and deep ones]"
)
@click.option("--balancer", default="none", show_default=True)
@click.option("--learner", default="logistic", show_default=True, help="A name, or one like 'xgboost(rounds=50)'.")
@click.option("--train-rows", default="50000", show_default=True, help='Rows, a duration like 7d, or "all".')
@click.option("--test-rows", default=3000, show_default=True)
@click.option("--windows", type=int, help="Only the first so many windows.")
@click.option("--preset", type=_PRESETS, help="With paper, the learner has paper 1's settings.")
@_fitting
def backtest(paths: tuple[Path, ...], as_json: bool, **flags: Any) -> None:
    """Test one recipe over rolling windows, and record nothing."""
    from cvrflow.api import studies

    options.emit(studies.backtest(paths, **flags), as_json, _show_backtest)


@click.command()
@options.dataset
@options.common
def report(as_json: bool, **flags: Any) -> None:
    """Draw the newest study's HTML report, and print its path."""
    from cvrflow.api import studies

    options.emit(studies.report(**flags), as_json, lambda result: click.echo(result["report"]))


@click.command()
@click.argument("path", type=Path, metavar="FILE")
@options.dataset
@options.columns
@options.common
def init(path: Path, as_json: bool, **flags: Any) -> None:
    """Write a commented config that pins a log's dataset and roles."""
    from cvrflow.api import config

    written = {"config": str(config.init(path, **flags))}
    options.emit(written, as_json, lambda result: click.echo(f"Wrote {result['config']}. Next: cvrflow run"))


def figure(value: float | None, form: str = ".3f") -> str:
    return "–" if value is None else format(value, form)


def auc_text(figures: dict[str, Any]) -> str:
    interval = figures["auc_interval"]
    return figure(figures["auc"]) + (" ({:.3f}–{:.3f})".format(*interval) if interval else "")


def _show_study(result: dict[str, Any]) -> None:
    traffic = result["traffic"]
    rows = [
        [
            name,
            " / ".join(own[part] for part in ("encoder", "balancer", "learner")) if own["learner"] else "–",
            auc_text(own),
            figure(own["calibration"], ".2f"),
            f"version {own['version']}" if own["promoted"] else "no",
        ]
        for name, own in traffic.items()
    ]
    simulated = " (simulated traffic)" * result["simulated"]
    click.echo(f"\n{result['dataset']}{simulated}: {result['fits']:,} fits in {result['seconds']:.0f} s")
    options.print_table(["traffic", "winner", "AUC (95%)", "calibration", "promoted"], rows)
    for name, own in traffic.items():
        click.echo(f"{name} is {'promoted' if own['promoted'] else 'not promoted'}: {own['reason']}.")
    click.echo(f"\nReport: {result['report']}")
    if any(own["version"] for own in traffic.values()):
        dataset = f"--dataset {shlex.quote(result['dataset'])}"
        click.echo(f"Next:   cvrflow score FILE {dataset}\n        cvrflow serve {dataset}")
    click.echo(
        f"{'' if any(own['version'] for own in traffic.values()) else 'Next:':<8}cvrflow up   # Prefect and MLflow UIs"
    )


def _show_backtest(result: dict[str, Any]) -> None:
    rows = [
        [str(number), window["traffic"], str(window["sales"]), figure(window["auc"]), figure(window["seconds"])]
        for number, window in enumerate(result["windows"], 1)
    ]
    options.print_table(["window", "traffic", "sales", "AUC", "seconds"], rows)
    click.echo(
        f"AUC {auc_text(result)}, median AUC {figure(result['median_auc'])}, "
        f"normalized entropy {figure(result['normalized_entropy'])}, calibration {figure(result['calibration'], '.2f')}"
    )
