"""The model that gets registered: a recipe fitted on the newest rows, and checked against the sitting one."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from cvrflow.components.model.card import Figures, ModelCard, Verdict
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.importance import importance
from cvrflow.components.model.model import Model
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.study.gate import compare_models
from cvrflow.components.study.traffic import Traffic
from cvrflow.components.study.windows import Window, newest

_MOST_HELD_OUT = 30_000


def first_unseen(traffic: Traffic, card: ModelCard) -> int:
    """The position of the first row that is newer than a model's training."""
    rows = traffic.rows
    first = int(np.searchsorted(rows.time, card.trained_until, side="right"))
    if first == len(rows) and not rows.schema.time and traffic.snapshot.digest != card.snapshot:
        return len(rows) * 3 // 5  # another log without times: it is taken to be the newer one
    return first


def is_older(traffic: Traffic, card: ModelCard) -> bool:
    return bool(traffic.rows.schema.time and traffic.rows.time[-1] < card.trained_until)


def check_refit(traffic: Traffic, card: ModelCard, sitting: Model, seed: int) -> Verdict:
    """Fit the champion's recipe on all but the newest rows, and compare the two models on those."""
    rows = traffic.rows
    fresh = len(rows) - first_unseen(traffic, card)
    held_out = Window(len(rows) - min((fresh + 1) // 2, _MOST_HELD_OUT), len(rows))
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
    card = ModelCard(
        dataset=dataset,
        traffic=traffic.name,
        recipe=recipe,
        snapshot=traffic.snapshot.digest,
        basis=traffic.basis,
        seed=seed,
        simulated=traffic.snapshot.simulated,
        rows=len(train),
        sales=train.sales,
        rate=train.rate,
        trained_from=float(train.time[0]),
        trained_until=float(traffic.rows.time[-1]),
        figures=figures,
        verdict=verdict,
        importance=importance(model, train, seed) if train.has_both_classes else {},
        study_run=study_run,
    )
    return model, card
