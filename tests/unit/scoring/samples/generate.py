"""Write a tiny model per built-in learner family, trained on synthetic clicks, with the scores that it gives.

    python -m tests.unit.scoring.samples.generate

Every later release must load these and score alike, so a sample that exists is never written again. A new model
format gets a new folder.
"""

import json
from pathlib import Path

from cvrflow.components.model.fitting import fit
from cvrflow.components.model.recipe import Part, Recipe
from cvrflow.components.model.state import FORMAT
from cvrflow.components.scoring.scorer import ModelScorer
from cvrflow.infra.store.models import save_state
from tests.synthetic import click_log, rows_of

SAMPLES = Path(__file__).parent
_SMALL_NETWORK = {"embedding": 2, "layers": [4], "epochs": 2}

# Between them they also hold every kind of fitted encoding.
RECIPES = (
    Recipe.of("crosses", "under", "logistic"),
    Recipe.of("target", "none", Part("xgboost", {"rounds": 3, "depth": 3})),
    Recipe.of("idf", "over", Part("forest", {"trees": 3})),
    Recipe.of("top10", "both", Part("ozaboost", {"trees": 2})),
    Recipe.of("raw", "over", "stump"),
    Recipe.of("onehot", "over", "random_hoeffding"),
    Recipe.of("onehot", "none", Part("blend", {"rounds": 3, "pairs": 2})),
    Recipe.of("onehot", "none", Part("xgbdeepfm", _SMALL_NETWORK | {"trees": 2})),
    Recipe.of("onehot", "none", Part("xdeepfm", _SMALL_NETWORK | {"cin_layers": [2]})),
)


def main():
    rows = rows_of(click_log(3000))
    clicks = click_log(10, seed=1)[list(rows.schema.features)].to_dict("records")
    clicks += [dict.fromkeys(rows.schema.features), clicks[0] | {"campaign": "never seen"}]
    for recipe in RECIPES:
        folder = SAMPLES / f"format-{FORMAT}" / recipe.learner.name
        if not folder.exists():
            model = fit(recipe, rows, seed=0)
            save_state(model, folder)
            scores = ModelScorer(model).records(clicks).tolist()
            (folder / "synthetic_scores.json").write_text(json.dumps({"clicks": clicks, "scores": scores}) + "\n")


if __name__ == "__main__":
    main()
