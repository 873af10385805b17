"""Each learner beside the library that one would call instead, in CPU seconds on one thread.

A window is 50,000 training rows, encoded, balanced and fitted, and 3,000 test rows predicted. Each side starts from
its own form of the log, already read: a snapshot's rows, or a frame. One window of 3,000 rows holds too few sales to
compare AUCs, so both models also score the next 30,000 rows, untimed.
"""

from collections.abc import Callable
from functools import cache, partial
from statistics import median
from time import perf_counter, process_time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks import peers
from benchmarks.harness import DATA, measured, print_table, synthetic_log
from cvrflow.components.arrays import Floats
from cvrflow.components.data.building import build_snapshot
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.rows import Rows
from cvrflow.components.data.schema import Schema
from cvrflow.components.encoders.catalogue import make_encoder
from cvrflow.components.learners.catalogue import PAPER_LEARNERS, make_learner
from cvrflow.components.model.fitting import Training
from cvrflow.components.model.recipe import Part, Recipe
from cvrflow.components.model.vocabulary import Vocabulary
from cvrflow.infra.files.read import frame_table

TRAIN, TEST, JUDGED = 50_000, 3_000, 30_000
LOGS = ("best_30min (synthetic)", "TalkingData")
PAPER = {part.name: part for part in PAPER_LEARNERS}
LOGISTIC = {"scikit-learn": peers.logistic}
FORESTS = {"scikit-learn": peers.forest, "LightGBM": peers.lightgbm_forest, "XGBRF": peers.xgboost_forest}
XGBOOSTS = {"XGBoost, frame": peers.xgboost, "XGBoost, sparse": partial(peers.xgboost, sparse=True)}
WINDOWS: list[tuple[str, Part, dict[str, peers.Peer]]] = [
    ("top10", PAPER["logistic"], LOGISTIC),
    ("top10", Part("logistic"), LOGISTIC),
    ("onehot", Part("logistic"), LOGISTIC),
    ("top10", Part("xgboost"), XGBOOSTS),
    ("top10", Part("forest"), FORESTS),
    ("top10", Part("forest", {"min_leaf": 1}), FORESTS),
    ("idf", Part("forest"), FORESTS),
    ("idf", Part("forest", {"min_leaf": 1}), FORESTS),
]


@cache
def log(name: str) -> tuple[pd.DataFrame, list[str], Rows]:
    if name == "TalkingData":
        frame = pd.read_csv(DATA / "talkingdata" / "clicks.csv.gz").rename(columns={"is_attributed": "sale"})
        frame = frame.sort_values("click_time", kind="stable")
    else:
        frame = pd.read_csv(synthetic_log("best_30min"))
    features = sorted(set(frame) - {"click_id", "click_time", "traffic", "sale", "sale_time", "attributed_time"})
    frame = frame[[*features, "sale"]].head(TRAIN + JUDGED).reset_index(drop=True)
    snapshot = build_snapshot(frame_table(frame), Schema(target="sale", categories=tuple(features)), Reading())
    return frame, features, snapshot.traffic["ALL"]


def seconds(work: Callable[[], object]) -> float:
    """The median of up to seven runs, as many as start within a second."""
    times: list[float] = []
    while len(times) < 7 and sum(times) < 1:
        started = process_time()
        work()
        times.append(process_time() - started)
    return median(times)


def quality(scores: Floats, label: Any) -> dict[str, float]:
    return {"auc": roc_auc_score(label, scores), "mean": scores.mean()}


def figures(window: Callable[[int], Floats], label: Any) -> dict[str, float]:
    scores = window(JUDGED)  # first, so that it also loads the kernels
    return {"seconds": seconds(lambda: window(TEST))} | quality(scores, label)


def compare_windows(name: str, encoder: str, learner: Part, rivals: dict[str, peers.Peer]) -> dict[str, Any]:
    frame, features, rows = log(name)

    def ours(length: int) -> Floats:
        model = Training(rows[:TRAIN], seed=0).fit(Recipe.of(encoder, "none", learner))[0]
        return model.predict_rows(rows[TRAIN : TRAIN + length])

    def theirs(peer: peers.Peer, length: int) -> Floats:
        test = frame[TRAIN : TRAIN + length]
        return peers.plain_window(frame[:TRAIN], test, features, "sale", encoder, "none", learner, peer)

    windows = {"cvrflow": ours} | {rival: partial(theirs, peer) for rival, peer in rivals.items()}
    return {who: figures(window, rows.label[TRAIN:]) for who, window in windows.items()}


def compare_rates(name: str, encoder: str, learner: str) -> dict[str, dict[str, float]]:
    """Rows learned per second, from input that is already encoded: arrays, or river's dicts."""
    frame, features, rows = log(name)
    model = Training(rows[:TRAIN], seed=0).fit(Recipe.of(encoder, "none", PAPER[learner]))[0]
    encoded = make_encoder(Part(encoder)).fit(Vocabulary.fit(rows[:TRAIN])[1])[1]
    ours = seconds(partial(make_learner(PAPER[learner]).fit, encoded, np.random.default_rng(0)))

    train, test = peers.encode(frame[features][:TRAIN], frame[features][TRAIN:], encoder)
    clicks = list(zip(peers.records(train), rows.label[:TRAIN].tolist(), strict=True))
    rival = peers.river_model(learner, train)
    started = process_time()
    for row, sale in clicks:
        rival.learn_one(row, sale)
    theirs = process_time() - started

    return {
        "cvrflow": {"rate": TRAIN / ours} | quality(model.predict_rows(rows[TRAIN:]), rows.label[TRAIN:]),
        "river": {"rate": TRAIN / theirs} | quality(peers.river_scores(rival, test), rows.label[TRAIN:]),
    }


def scoring(learner: Part) -> dict[str, float]:
    """Wall time from codes to probabilities."""
    rows = log(LOGS[0])[2]
    model = Training(rows[:TRAIN], seed=0).fit(Recipe.of("top30", "none", learner))[0]
    codes, numbers = model.vocabulary.translate(rows[TRAIN:]), rows.numbers[TRAIN:]

    def times(size: int, repeats: int) -> Floats:
        marks = [perf_counter()]
        for start in range(0, size * repeats, size):
            model.predict(codes[start : start + size], numbers[start : start + size])
            marks.append(perf_counter())
        return np.diff(marks) * 1e3

    batch, single = times(1000, 15), times(1, 2000)
    return {"p50": np.median(single), "p99": np.quantile(single, 0.99), "batch": np.median(batch)}


def main() -> None:
    table = []
    for name in LOGS:
        for encoder, learner, rivals in WINDOWS:
            case = f"window {name} {encoder} {learner}"
            results = measured("learners", case, partial(compare_windows, name, encoder, learner, rivals))
            ours = results.pop("cvrflow")
            for rival, theirs in results.items():
                both = [f"{ours[key]:.4f} / {theirs[key]:.4f}" for key in ("seconds", "auc", "mean")]
                table.append([name, encoder, learner, rival, f"{theirs['seconds'] / ours['seconds']:.1f}x", *both])
    headers = ["log", "encoder", "learner", "peer", "speed-up", "CPU seconds", "AUC", "mean prediction"]
    print_table("One window (cvrflow / peer)", headers, table)

    table = []
    for name in LOGS:
        for encoder, kind in (("top10", "nominal"), ("idf", "numeric")):
            for online in ("stump", "random_hoeffding", "ozaboost"):
                case = f"online {name} {kind} {online}"
                rates = measured("learners", case, partial(compare_rates, name, encoder, online))
                ours, river = rates["cvrflow"], rates["river"]
                speed_up, both = ours["rate"] / river["rate"], f"{ours['rate']:,.0f} / {river['rate']:,.0f}"
                scores = [f"{ours[key]:.4f} / {river[key]:.4f}" for key in ("auc", "mean")]
                table.append([name, kind, online, f"{speed_up:.0f}x", both, *scores])
    headers = ["log", "input", "learner", "speed-up", "rows/s", "AUC", "mean prediction"]
    print_table("Online learners (cvrflow / river)", headers, table)

    table = []
    for learner in (*map(Part, ("logistic", "xgboost", "forest", "ozaboost")), PAPER["forest"]):
        result = measured("learners", f"scoring {learner}", partial(scoring, learner))
        table.append([learner, *(f"{value:.3f}" for value in result.values())])
    print_table("Prediction from codes, ms", ["learner", "one row, p50", "one row, p99", "1,000 rows"], table)


if __name__ == "__main__":
    main()
