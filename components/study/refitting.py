"""The model that gets registered: a recipe fitted on the newest rows, and checked against the sitting one."""

from dataclasses import replace
from math import ceil

import numpy as np
from threadpoolctl import threadpool_limits

from cvrflow.components.data.roles import IGNORED
from cvrflow.components.model.card import Figures, ModelCard, Verdict
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.importance import importance
from cvrflow.components.model.model import Model
from cvrflow.components.model.recipe import Recipe, digest
from cvrflow.components.study.gate import compare_models
from cvrflow.components.study.monitoring import usual_unseen
from cvrflow.components.study.traffic import Traffic
from cvrflow.components.study.windows import Window, newest

_MOST_HELD_OUT = 30_000
_MOST_HELD_OUT_SHARE = 0.15  # of the log: trained on much less than the champion, a good refit would lose
_OPENING_ROWS = 20


def first_unseen(traffic: Traffic, card: ModelCard) -> int:
    """The position of the first row that is newer than a model's training."""
    if _opening(traffic) != card.opening:
        return 0  # another log, and no times to say which is newer
    return int(np.searchsorted(traffic.rows.time, card.trained_until, side="right"))


def is_older(traffic: Traffic, card: ModelCard) -> bool:
    return bool(_opening(traffic) == card.opening and traffic.rows.time[-1] < card.trained_until)


def check_refit(traffic: Traffic, card: ModelCard, sitting: Model, seed: int) -> Verdict:
    """Fit the champion's recipe on all but the newest rows, and compare the two models on those."""
    rows = traffic.rows
    fresh = len(rows) - first_unseen(traffic, card)
    held_out = Window(
        len(rows) - min(ceil(fresh / 2), ceil(_MOST_HELD_OUT_SHARE * len(rows)), _MOST_HELD_OUT), len(rows)
    )
    train = held_out.training(rows, card.recipe.length, seed) if held_out.start else rows[:0]
    if not train.has_both_classes:
        return Verdict(False, "too few sales in this log to refit the champion")
    with threadpool_limits(1):
        candidate = fit(card.recipe, train, seed)
    return compare_models(candidate, sitting, held_out.test(rows, traffic.observed_until), card.figures.auc)


def fit_newest(
    dataset: str, traffic: Traffic, recipe: Recipe, seed: int, figures: Figures, verdict: Verdict, study_run: str | None
) -> tuple[Model, ModelCard]:
    train = newest(traffic.rows, recipe.length, traffic.observed_until, seed)
    with threadpool_limits(1):  # as in the workers, so that the result does not depend on the machine's cores
        model = replace(fit(recipe, train, seed), contexts=traffic.snapshot.contexts)
    if not train.has_both_classes:
        verdict = Verdict(False, f"the newest {len(train):,} rows hold {train.sales:,} sales, so nothing can be fitted")
    shares = importance(model, train, seed) if train.has_both_classes else {}
    card = ModelCard(
        dataset=dataset,
        traffic=traffic.name,
        recipe=recipe,
        snapshot=traffic.snapshot.digest,
        basis=traffic.basis,
        true_rate=traffic.true_rate,
        horizon=traffic.horizon,
        ignored=tuple(name for name, reason in train.schema.excluded.items() if reason == IGNORED),
        seed=seed,
        simulated=traffic.snapshot.simulated,
        rows=len(train),
        sales=train.sales,
        rate=train.rate,
        trained_from=float(train.time[0]),
        trained_until=float(traffic.rows.time[-1]),
        opening=_opening(traffic),
        unseen=usual_unseen(train, shares),
        figures=figures,
        verdict=verdict,
        importance=shares,
        study_run=study_run,
    )
    return model, card


def _opening(traffic: Traffic) -> str:
    """Logs without times that begin with the same clicks are one log, at different lengths."""
    if traffic.rows.schema.time:
        return ""
    rows = traffic.rows[:_OPENING_ROWS]
    texts = [levels.take(codes).to_pylist() for levels, codes in zip(rows.levels, rows.codes.T, strict=True)]
    return digest(texts, rows.numbers.tolist())
