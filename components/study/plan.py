"""What a study will try: presets, and the user's matrix over them."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from cvrflow.components.balancers.catalogue import make_balancer
from cvrflow.components.encoders.catalogue import make_encoder
from cvrflow.components.learners.catalogue import PAPER_LEARNERS, make_learner
from cvrflow.components.learners.deep.variants import ABLATIONS, BASELINES
from cvrflow.components.learners.outside.classes import import_paths
from cvrflow.components.learners.outside.saving import is_listed
from cvrflow.components.model.recipe import Part, Recipe
from cvrflow.components.study.matrix import Axis, Matrix
from cvrflow.components.study.windows import TRAIN_ROWS

BASELINE = Recipe.of("top10", "none", "logistic")  # paper 1's recipe
_LONG = 400_000
_FAVOURITE = Recipe.of("onehot", "none", "blend", _LONG)  # the best on most logs


@dataclass(frozen=True)
class Plan:
    preset: str
    recipes: list[Recipe]  # simplest first, which settles ties
    spare: list[Recipe]  # what a generous budget adds, most promising first
    windows: tuple[int, int]  # the fewest and most per stage of a long log
    race: bool = True
    baseline: Recipe | None = BASELINE

    @property
    def favourite(self) -> Recipe | None:
        """On a few dozen sales any recipe can lead by luck, so this one wins unless it is seen to be behind."""
        return _FAVOURITE if _FAVOURITE in self.recipes else None

    def recipes_for(self, rows: int) -> list[Recipe]:
        """Without those that differ from another only by a length that this log is too short to tell apart."""
        distinct: dict[object, Recipe] = {}
        for recipe in self.recipes:
            whole = recipe.length == "all" or (recipe.length.isdecimal() and int(recipe.length) >= rows)
            distinct.setdefault((recipe.encoder, recipe.balancer, recipe.learner, whole or recipe.length), recipe)
        return list(distinct.values())

    def strangers(self, recipe: Recipe, trusted: Collection[str]) -> list[str]:
        """The classes in a recipe from the registry that this machine's config does not vouch for."""
        unknown = import_paths(recipe) - {*trusted, *import_paths(self.recipes)}
        return sorted(path for path in unknown if not is_listed(path))


_PLAIN = Matrix(encoders=("onehot",), balancers=("none",), learners=("logistic", "xgboost"), lengths=(TRAIN_ROWS,))
_PAPER = Matrix(
    encoders=("raw", "onehot", "idf", *(f"{kind}{levels}" for kind in ("top", "idf") for levels in (10, 20, 30))),
    balancers=("none", "under", "over", "both", "smote"),
    learners=tuple(Axis(part.name, part.params) for part in PAPER_LEARNERS),
    lengths=(TRAIN_ROWS,),
)
_DEEP = Matrix(
    encoders=("onehot",),
    balancers=("none",),
    learners=tuple(Axis(part.name, part.params) for part in (ABLATIONS | BASELINES).values()),
    lengths=(TRAIN_ROWS,),
)
_QUICK = [BASELINE, Recipe.of("onehot", "none", "logistic"), Recipe.of("top100", "none", "xgboost")]
_DEFAULT = [
    BASELINE,
    Recipe.of("onehot", "none", "logistic"),
    _FAVOURITE,
    Recipe.of("onehot", "none", "blend"),
]
_SPARE = [
    Recipe.of("onehot", "none", "logistic", _LONG),
    Recipe.of("onehot", "none", "blend", 15_000),
    Recipe.of("target", "none", "xgboost"),
    Recipe.of("crosses", "none", "logistic"),
    Recipe.of("top100", "none", "xgboost"),
    Recipe.of("onehot", "none", "forest"),
    Recipe.of("top100", "under", "forest"),
    Recipe.of("top10", "smote", "logistic"),
    Recipe.of("onehot", "none", "blend", "all"),
]


def make_plan(preset: str, matrix: Matrix, race: bool | None) -> Plan:
    """A bad name or parameter is refused here, before anything trains."""
    match preset:
        case "paper":
            plan = Plan(preset, matrix.recipes(_PAPER), [], (0, 0), race=False, baseline=None)
        case "deep":
            plan = Plan(preset, matrix.recipes(_DEEP), [], (2, 2))
        case "quick":
            plan = Plan(preset, matrix.recipes(_PLAIN) if matrix else _QUICK, [], (5, 5))
        case _:
            plan = Plan(preset, matrix.recipes(_PLAIN) if matrix else _DEFAULT, [] if matrix else _SPARE, (10, 12))
    for recipe in plan.recipes:
        check_recipe(recipe)
    return plan if race is None else replace(plan, race=race)


def check_recipe(recipe: Recipe) -> None:
    make_encoder(recipe.encoder)
    make_balancer(recipe.balancer)
    make_learner(recipe.learner)


def single_recipe(encoder: str | None, balancer: str, learner: str, length: int | str, preset: str) -> Recipe:
    """A recipe as typed. Without an encoder, paper 1's learners get its `top10` and the others every level."""
    chosen = Part.parse(learner)
    paper = next((part for part in PAPER_LEARNERS if part.name == chosen.name), None)
    if paper and preset == "paper":
        chosen = Part(chosen.name, paper.params | chosen.params)
    recipe = Recipe.of(Part.parse(encoder or ("top10" if paper else "onehot")), Part.parse(balancer), chosen, length)
    check_recipe(recipe)
    return recipe
