"""Widen or narrow a plan until it fits a time budget."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from cvrflow.components.model.recipe import Recipe
from cvrflow.components.study.contest import FINALISTS
from cvrflow.components.study.plan import Plan

_FEWEST_WINDOWS = 2
_RACED_SHARE = 0.6  # of stage one's fits, those that racing usually leaves
_CALIBRATED = 2  # a calibrated model is fitted twice


def within_budget(plan: Plan, seconds: float, workers: int, probe: Callable[[Sequence[Recipe]], list[float]]) -> Plan:
    """`probe` runs recipes on one window of every traffic type, and gives each recipe's seconds."""
    cost = dict(zip(plan.recipes, probe(plan.recipes), strict=True))

    def expected(candidate: Plan) -> float:
        costs = sorted((cost[recipe] for recipe in candidate.recipes), reverse=True)
        stage_one = sum(costs) * (_RACED_SHARE if plan.race else 1)
        per_window = stage_one + _CALIBRATED * sum(costs[:FINALISTS])
        return per_window * candidate.windows[1] / workers + _CALIBRATED * costs[0]

    for recipe in plan.spare:
        if expected(plan) >= seconds:
            break
        [cost[recipe]] = probe([recipe])
        wider = replace(plan, recipes=[*plan.recipes, recipe])
        plan = wider if expected(wider) <= seconds else plan

    # Fewer windows lose least, since they widen to hold the same sales.
    while expected(plan) > seconds and plan.windows[1] > _FEWEST_WINDOWS:
        most = plan.windows[1] - 1
        plan = replace(plan, windows=(min(plan.windows[0], most), most))
    while expected(plan) > seconds and len(plan.recipes) > 1:
        dearest = max((recipe for recipe in plan.recipes if recipe != plan.baseline), key=cost.__getitem__)
        plan = replace(plan, recipes=[recipe for recipe in plan.recipes if recipe != dearest])
    return plan
