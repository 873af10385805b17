"""A champion is earned. These decisions are pure; flows gather the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvrflow.components.arrays import Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.model.card import Verdict
from cvrflow.components.model.model import Model
from cvrflow.components.model.recipe import Recipe, generator
from cvrflow.components.statistics.metrics import log_losses, pooled_auc, score_window
from cvrflow.components.statistics.significance import auc_gain, chance_p, gain_p, log_loss_gain
from cvrflow.components.study.windows import consecutive

FEWEST_SALES = 20
SIGNAL_LEVEL = 0.01  # shared among the finalists
CHANGE_LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Finalist:
    recipe: Recipe
    scores: Sequence[Floats]  # by window
    constant_loss: float  # of predicting each training window's rate


@dataclass(frozen=True, eq=False)
class Evidence:
    windows: Sequence[Rows]  # stage two's
    finalists: Sequence[Finalist]  # best first
    champion: Recipe | None = None
    seed: int = 0
    favourite: Recipe | None = None  # wins unless the best is more than a standard error ahead


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    recipe: Recipe | None = None  # the winner, whether or not it passed


def decide(evidence: Evidence) -> Decision:
    """Which recipe, if any, should be fitted and registered."""
    best = evidence.finalists[0].recipe if evidence.finalists else None
    sales = sum(window.sales for window in evidence.windows)
    if sales < FEWEST_SALES:
        return Decision(Verdict(False, f"too few sales: {sales} in stage two, and {FEWEST_SALES} are needed"), best)
    if best is None:
        return Decision(Verdict(False, "every recipe failed"))

    signals = {finalist.recipe: _signal(finalist, evidence) for finalist in evidence.finalists}
    passed = [finalist for finalist in evidence.finalists if signals[finalist.recipe].passed]
    if not passed:
        return Decision(signals[best], best)
    winner = _winner(passed, evidence)
    sitting = next((finalist for finalist in evidence.finalists if finalist.recipe == evidence.champion), None)
    if sitting is None or sitting is winner:
        return Decision(signals[winner.recipe], winner.recipe)

    gain, error = auc_gain(winner.scores, sitting.scores, evidence.windows)
    comparison = f"{gain:+.4f} AUC, p = {gain_p(gain, error):.2g}"
    if gain_p(gain, error) <= CHANGE_LEVEL:
        return Decision(Verdict(True, f"beats the champion's recipe ({comparison})"), winner.recipe)
    signal = signals[sitting.recipe]
    reason = f"no recipe clearly beats the champion's ({comparison})" + ("" if signal.passed else f"; {signal.reason}")
    return Decision(Verdict(signal.passed, reason), sitting.recipe)


def compare_models(candidate: Model, sitting: Model, rows: Rows, usual_auc: float | None = None) -> Verdict:
    """Whether a model may replace the sitting one, judged on rows that neither was trained on.

    With `usual_auc`, it also fails where both have lost their signal: spoilt labels make any two models equal.
    """
    new, old = candidate.predict_rows(rows), sitting.predict_rows(rows)
    ranges = [slice(*window) for window in consecutive(0, len(rows))]
    windows = [rows[part] for part in ranges]
    gains = {
        "AUC": auc_gain([new[part] for part in ranges], [old[part] for part in ranges], windows),
        "log loss": log_loss_gain(new, old, rows),
    }
    held_out = f"the {len(rows):,} newest rows ({rows.sales:,} sales)"
    if rows.sales < 2:  # without sales, whichever model predicts less would always win
        return Verdict(True, f"not worse than the champion, as far as {held_out} can show")
    pooled = pooled_auc([score_window(new[part], rows.label[part], rows.weight[part]) for part in ranges])
    if usual_auc and pooled and rows.sales >= FEWEST_SALES:
        auc, error = pooled
        if gain_p(auc - 0.5, error) > SIGNAL_LEVEL and gain_p(usual_auc - auc, error) <= SIGNAL_LEVEL:
            return Verdict(False, f"no signal in {held_out}: AUC {auc:.3f}, against {usual_auc:.3f} in its study")
    for name, (gain, error) in gains.items():
        if gain_p(-gain, error) <= CHANGE_LEVEL / len(gains):
            return Verdict(False, f"worse than the champion on {held_out}: {name} by {-gain:.4f}")
    return Verdict(True, f"not worse than the champion on {held_out}")


def _winner(passed: Sequence[Finalist], evidence: Evidence) -> Finalist:
    favourite = next((finalist for finalist in passed if finalist.recipe == evidence.favourite), passed[0])
    gain, error = auc_gain(passed[0].scores, favourite.scores, evidence.windows)
    return passed[0] if gain > error else favourite


def _signal(finalist: Finalist, evidence: Evidence) -> Verdict:
    p = chance_p(finalist.scores, evidence.windows, generator(evidence.seed, "permutations"))
    level = SIGNAL_LEVEL / len(evidence.finalists)
    if p > level:
        return Verdict(False, f"no signal: it ranks no better than chance (p = {p:.2g}, and {level:.2g} is needed)")
    pairs = zip(finalist.scores, evidence.windows, strict=True)
    loss = np.sum([(window.weight * log_losses(scores, window.label)).sum() for scores, window in pairs])
    if loss > finalist.constant_loss:
        excess = loss / finalist.constant_loss - 1
        return Verdict(False, f"its log loss is {excess:.1%} worse than that of a constant rate")
    return Verdict(True, f"beats chance (p = {p:.2g}) and a constant rate")
