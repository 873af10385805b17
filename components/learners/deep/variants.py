"""The named combinations of parts. Nothing here imports PyTorch."""

from typing import Any

from cvrflow.components.model.recipe import Part

# Learner name -> parameters of `learner.Deep`. The linear term is on unless a variant turns it off.
VARIANTS: dict[str, dict[str, Any]] = {
    "fm": {"fm": True},
    "deepfm": {"fm": True, "dnn": True},
    "xgbdeepfm": {"fm": True, "dnn": True, "xgb": True},
    "wide_deep": {"dnn": True},
    "fnn": {"linear": False, "dnn": True, "pretrain": True},
    "pnn": {"linear": False, "dnn": True, "products": True},
    "xdeepfm": {"dnn": True, "cin": True},
}

# The paper's Figure 3: the linear term plus each subset of FM, DNN and XGB.
ABLATIONS: dict[str, Part] = {
    "Linear": Part("fm", {"fm": False}),
    "Linear + FM": Part("fm"),
    "Linear + DNN": Part("wide_deep"),
    "Linear + XGB": Part("xgbdeepfm", {"fm": False, "dnn": False}),
    "Linear + FM + DNN": Part("deepfm"),
    "Linear + FM + XGB": Part("xgbdeepfm", {"dnn": False}),
    "Linear + DNN + XGB": Part("xgbdeepfm", {"fm": False}),
    "XGBDeepFM": Part("xgbdeepfm"),
}

# The paper's Figure 4.
BASELINES: dict[str, Part] = {
    "W&D": Part("wide_deep"),
    "FNN": Part("fnn"),
    "PNN": Part("pnn"),
    "xDeepFM": Part("xdeepfm"),
    "XGBDeepFM": Part("xgbdeepfm"),
}
