"""Other libraries at their defaults, on one thread. Each trains on the earlier rows and scores the later ones."""

from collections.abc import Callable
from functools import partial
from time import process_time

import numpy as np
import pandas as pd

from benchmarks.accuracy.logs import Log

Result = dict[str, object]  # "scores", and the fit's "cpu_seconds"


def _frames(log: Log) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Categories as pandas categories of the earlier rows, so that a new level is missing."""
    earlier, later = log.earlier[log.features].copy(), log.later[log.features].copy()
    for name in log.features:
        kind = float if name in log.numbers else pd.CategoricalDtype(sorted(set(earlier[name])))
        known = later[name] if name in log.numbers else later[name].where(later[name].isin(kind.categories))
        earlier[name], later[name] = earlier[name].astype(kind), known.astype(kind)
    return earlier, later


def _run(model, log: Log, earlier: pd.DataFrame, later: pd.DataFrame, **options) -> Result:
    started = process_time()
    model.fit(earlier, log.labels(log.earlier).astype(int), **options)
    seconds = process_time() - started
    return {"scores": model.predict_proba(later)[:, 1].tolist(), "cpu_seconds": seconds}


def _texts(log: Log) -> tuple[pd.DataFrame, ...]:
    return tuple(rows[log.features].astype(dict.fromkeys(log.numbers, float)) for rows in (log.earlier, log.later))


def paper_recipe(log: Log) -> Result:
    """`top10` and logistic regression, as one writes it with scikit-learn."""
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    top10 = OneHotEncoder(max_categories=11, handle_unknown="infrequent_if_exist")
    columns = make_column_transformer((StandardScaler(), list(log.numbers)), remainder=top10)
    return _run(make_pipeline(columns, LogisticRegression(max_iter=1000)), log, *_texts(log))


def catboost(log: Log) -> Result:
    from catboost import CatBoostClassifier

    categories = [name for name in log.features if name not in log.numbers]
    model = CatBoostClassifier(cat_features=categories, thread_count=1, verbose=False, allow_writing_files=False)
    return _run(model, log, *_texts(log))


def lightgbm(log: Log) -> Result:
    from lightgbm import LGBMClassifier

    return _run(LGBMClassifier(n_jobs=1, verbose=-1), log, *_frames(log))


def xgboost(log: Log) -> Result:
    from xgboost import XGBClassifier

    return _run(XGBClassifier(enable_categorical=True, n_jobs=1), log, *_frames(log))


def flaml(log: Log, seconds: float) -> Result:
    """Unlike the others it may use every core, as cvrflow does, and for as long."""
    from flaml import AutoML

    search = AutoML(task="classification", metric="log_loss", split_type="time", log_file_name="", verbose=0)
    return _run(search, log, *_frames(log), time_budget=seconds, seed=0)


def vowpal_wabbit(log: Log, options: str = "") -> Result:
    from vowpalwabbit import Workspace

    def lines(rows: pd.DataFrame) -> list[str]:
        # One namespace per column, with a first letter of its own, since `-q ::` pairs namespaces by that letter.
        cells = (
            f"|{chr(65 + place)} " + ("x:" + rows[name] if name in log.numbers else rows[name].map(_token))
            for place, name in enumerate(log.features)
        )
        return [" ".join(row) for row in zip(*cells, strict=True)]

    labels = np.where(log.labels(log.earlier), 1, -1)
    examples = [f"{label} {line}" for label, line in zip(labels, lines(log.earlier), strict=True)]
    model = Workspace(f"--loss_function logistic --link logistic --quiet {options}")
    started = process_time()
    for example in examples:
        model.learn(example)
    seconds = process_time() - started
    return {"scores": [model.predict(line) for line in lines(log.later)], "cpu_seconds": seconds}


def _token(level: str) -> str:
    return "v" + level.encode().hex()


PEERS: dict[str, Callable[[Log], Result]] = {
    "top10 + logistic": paper_recipe,
    "LightGBM": lightgbm,
    "XGBoost": xgboost,
    "Vowpal Wabbit": vowpal_wabbit,
    "Vowpal Wabbit, pairs": partial(vowpal_wabbit, options="-q ::"),
    "CatBoost": catboost,
}
