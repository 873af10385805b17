"""The report's charts."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from cvrflow.components.model.card import Figures
from cvrflow.components.report.drawing import COLOURS, GREY, Axes, chart, clipped
from cvrflow.components.report.labels import short_part, short_recipe
from cvrflow.components.report.record import CellRecord
from cvrflow.components.statistics.curves import Curves
from cvrflow.components.study.monitoring import Health

_DASHED = {"color": GREY, "linestyle": "--", "linewidth": 1}


@chart
def auc_by_window(axes: Axes, cells: Sequence[CellRecord]) -> None:
    """The finalists, over stage one's windows and then stage two's, on the rows as collected."""
    collected = [cell for cell in cells if not cell.data.endswith(" realistic")]
    tracks = {(cell.stage, cell.data): len(cell.aucs) for cell in collected}
    for recipe in dict.fromkeys(cell.recipe for cell in collected if cell.stage == 2):
        own = {(cell.stage, cell.data): cell.aucs for cell in collected if cell.recipe == recipe}
        aucs = np.array([auc for track, count in tracks.items() for auc in own.get(track, [None] * count)], float)
        label = clipped(short_recipe(recipe))
        axes.plot(
            np.arange(len(aucs)) + 1,
            aucs,
            marker="o",
            markersize=3 if len(aucs) < 60 else 0,
            linewidth=1.2,
            label=label,
        )
    axes.axvline(sum(count for (stage, _), count in tracks.items() if stage == 1) + 0.5, **_DASHED)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="test window (stage two begins at the dashed line)", ylabel="AUC")


@chart
def auc_by_effort(axes: Axes, cells: Sequence[CellRecord]) -> None:
    scored = [cell for cell in cells if cell.stage == 1 and cell.figures.auc is not None]
    learners = list(dict.fromkeys(cell.recipe.learner for cell in scored))
    for position, learner in enumerate(learners):
        own, colour = [cell for cell in scored if cell.recipe.learner == learner], COLOURS[position % len(COLOURS)]
        axes.scatter(
            [cell.figures.seconds for cell in own],
            [cell.figures.auc for cell in own],
            s=40 if len(scored) < 40 else 12,
            marker="os^D"[position // len(COLOURS) % 4],
            edgecolors=colour,
            facecolors=[colour if cell.complete else "none" for cell in own],
            label=clipped(short_part(str(learner))),
        )
    axes.set(xscale="log", xlabel="seconds a window (hollow: stopped early, on fewer windows)", ylabel="stage-one AUC")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())


@chart
def calibration(axes: Axes, curves: Curves) -> None:
    top = max(*curves.predicted, *curves.observed) * 1.08
    axes.plot([0, top], [0, top], **_DASHED)
    axes.plot(curves.predicted, curves.observed, marker="o")
    axes.set(xlabel="predicted rate (dashed: perfect)", ylabel="observed rate", xlim=(0, top), ylim=(0, top))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


@chart
def lift(axes: Axes, curves: Curves) -> None:
    axes.plot([0, 1], [0, 1], **_DASHED)
    axes.plot(curves.click_shares, curves.sale_shares)
    axes.set(
        xlabel="best-scored clicks (dashed: random matching)", ylabel="sales among them", xlim=(0, 1), ylim=(0, 1.02)
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


@chart
def importance(axes: Axes, shares: Mapping[str, float], groups: Mapping[str, str]) -> None:
    names = sorted(shares, key=shares.__getitem__, reverse=True)[:15]
    kinds = list(dict.fromkeys(groups.get(name) for name in names))
    for kind in kinds:
        places = [place for place, name in enumerate(names) if groups.get(name) == kind]
        total = sum(share for name, share in shares.items() if groups.get(name) == kind)
        label = f"{kind}: {total:.0%}" if len(kinds) > 1 else None
        axes.barh(places, [shares[names[place]] for place in places], label=label)
    axes.set_yticks(range(len(names)), [clipped(name, 26) for name in names])
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="share of the model's signal")


@chart
def aucs_with_intervals(axes: Axes, figures: Mapping[str, Figures]) -> None:
    for place, own in enumerate(figures.values()):
        axes.plot(own.auc_interval or (0, 1), [place, place], color=GREY)
        axes.plot(own.auc, place, "o", color=COLOURS[0])
    axes.set_yticks(range(len(figures)), list(figures))
    axes.invert_yaxis()
    axes.set(xlabel="stage-one AUC, with its 95% interval")


@chart
def loss(axes: Axes, curves: Mapping[str, list[list[float]]], by_second: bool) -> None:
    for name, curve in curves.items():
        seconds, _, validation = np.reshape(curve, (-1, 3)).T
        axes.plot(seconds if by_second else np.arange(len(curve)) + 1, validation, marker="o", markersize=3, label=name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=not by_second))
    axes.set(xlabel="seconds" if by_second else "epoch", ylabel="validation log loss")


@chart
def monitored(axes: Axes, health: Health, signal: str) -> None:
    """One of a champion's signals, over the periods since its training."""
    ends = [datetime.fromtimestamp(period.until, UTC) if health.timed else period.until for period in health.periods]
    axes.plot(ends, np.array([getattr(period, signal) for period in health.periods], float), marker="o", markersize=3)
    if (expected := {"auc": health.study_auc, "calibration": 1.0}.get(signal)) is not None:
        axes.axhline(expected, **_DASHED)
    if signal in health.alarms:
        axes.axvline(ends[health.alarms[signal]], color=COLOURS[4], label="drift detected")
    if health.timed:
        axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    labels = {"auc": "AUC (dashed: in its study)", "calibration": "predicted over observed sales"}
    axes.set(xlabel="time (UTC)" if health.timed else "row", ylabel=labels.get(signal, "share of unseen levels"))
