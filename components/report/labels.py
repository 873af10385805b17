"""Recipes and figures in few words."""

from cvrflow.components.learners.catalogue import PAPER_LEARNERS
from cvrflow.components.model.card import Figures
from cvrflow.components.model.recipe import Recipe

_PAPER_NAMES = {str(part): part.name for part in PAPER_LEARNERS}


def short_part(part: str) -> str:
    """The paper's own settings go without saying."""
    return _PAPER_NAMES.get(part, part)


def short_recipe(recipe: Recipe) -> str:
    length = f"{int(recipe.length):,}" if recipe.length.isdecimal() else recipe.length
    return f"{recipe.encoder} / {recipe.balancer} / {short_part(str(recipe.learner))} / {length}"


def figure(value: float | None, form: str = ".3f") -> str:
    return "–" if value is None else format(value, form)


def auc_with_interval(figures: Figures) -> str:
    return figure(figures.auc) + (" ({:.3f}–{:.3f})".format(*figures.auc_interval) if figures.auc_interval else "")
