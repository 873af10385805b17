"""Stage one beside a plain loop, raced and not, on one worker and two, with and without orchestration."""

import json
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import msgspec
import numpy as np

from benchmarks.harness import WORK, command, measured, print_table, synthetic_log
from benchmarks.study.bare import LOGS, RECIPES, bare, contests, home_of
from cvrflow.components.model.recipe import Part, Recipe
from cvrflow.components.report.record import Record
from cvrflow.components.study.cells import Cell
from cvrflow.components.study.paper import realistic_rate

_PLAIN_CELLS = 6  # per learner
_PLAIN_TREES = 20  # a forest's time is proportional to its trees, so 500 are estimated from these


def distinct_tracks(field):
    """TEST's two variants are the same rows, and count once on both sides."""
    tracks = [track for contest in field for track in contest.tracks if track.stage == 1]
    return list({track.traffic.digest: track for track in tracks}.values())


def timed_fill(backtests, wanted) -> float:
    started = perf_counter()
    backtests.fill(wanted)
    return perf_counter() - started


def exhaustive() -> dict:
    """Every cell on every tenth window, scaled to all; the plain loop on sampled cells, scaled likewise."""
    tracks = distinct_tracks(contests(0, ["best_30min", "best_1hour", "test_30min", "test_1hour"]))
    ours, cells = 0.0, []
    with TemporaryDirectory() as home, bare(Path(home), 0) as backtests:
        warm_up = [(Cell(tracks[-1], recipe), tracks[-1].windows[0]) for recipe in RECIPES[:60:5]]
        backtests.fill(warm_up)
        for track in tracks:
            own, windows = [Cell(track, recipe) for recipe in RECIPES], track.windows[5::10]
            ours += timed_fill(backtests, [(c, w) for c in own for w in windows]) * len(track.windows) / len(windows)
            cells += own

    rng, windows = np.random.default_rng(0), sum(len(track.windows) for track in tracks)
    shares = [len(track.windows) / windows for track in tracks]
    learners = list(dict.fromkeys(recipe.learner for recipe in RECIPES))
    sample = []
    for learner in learners:
        own = [recipe for recipe in RECIPES if recipe.learner == learner]
        for position in rng.choice(len(own), _PLAIN_CELLS, replace=False):
            track = tracks[rng.choice(len(tracks), p=shares)]
            sample.append(next(cell for cell in cells if cell.track is track and cell.recipe == own[position]))
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        jobs = [
            (cell.recipe, cell.track.traffic.source, cell.track.traffic.variant, cell.track.windows[5])
            for cell in sample
        ]
        plain = list(pool.map(plain_seconds, *zip(*jobs, strict=True)))
    by_learner = {
        learner.name: float(
            np.mean([s for s, cell in zip(plain, sample, strict=True) if cell.recipe.learner == learner])
        )
        for learner in learners
    }
    per_window = sum(by_learner.values()) * len(RECIPES) / len(learners)
    sampled = [[str(c.recipe), s, c.outcomes[c.track.windows[5]].seconds] for c, s in zip(sample, plain, strict=True)]
    return {"fits": windows * len(RECIPES), "ours": ours, "plain": per_window * windows / 2, "sampled": sampled}


@cache
def _frame(source: str, variant: str):
    import pandas as pd

    frame = pd.read_csv(synthetic_log(source))
    if variant == "realistic":
        sales, rate = frame[frame["sale"] == 1], realistic_rate(frame["traffic"][0])
        kept = min(round((len(frame) - len(sales)) * rate / (1 - rate)), len(sales))
        frame = frame.drop(sales.sample(len(sales) - kept, random_state=0).index)
    return frame


def plain_seconds(recipe: Recipe, source: str, variant: str, window) -> float:
    from benchmarks.peers import plain_window

    frame = _frame(source, variant)
    features = [name for name in frame if name not in ("click_id", "click_time", "traffic", "sale", "sale_time")]

    def seconds(rows: int, learner: Part) -> float:
        train, test, started = frame[window.start - rows : window.start], frame[slice(*window)], perf_counter()
        plain_window(train, test, features, "sale", recipe.encoder.name, recipe.balancer.name, learner)
        return perf_counter() - started

    seconds(50_000, Part("logistic"))  # imports
    if recipe.learner.name != "forest":
        return seconds(50_000, recipe.learner)
    one, some = (seconds(50_000, Part("forest", recipe.learner.params | {"trees": n})) for n in (1, 1 + _PLAIN_TREES))
    return one + (some - one) * (recipe.learner.params["trees"] - 1) / _PLAIN_TREES


def raced_in_full() -> dict:
    """The raced paper preset on all eight logs: by the command, and then the same fits bare."""
    paths = [synthetic_log(name) for name in LOGS]
    result = command("run", *paths, "--preset", "paper", "--race", "--dataset", "synthetic", keep=WORK / "paper")
    started = perf_counter()
    field = contests(0)
    shutil.rmtree(home_of(0), ignore_errors=True)  # timed afresh, and then kept for the racing benchmark
    with bare(home_of(0), 0) as backtests:
        first = [cell for contest in field for cell in contest.enter(1, RECIPES)]
        begun = perf_counter()
        backtests.run("stage one", first, race=True)
        stage_one = perf_counter() - begun
        # The rule reads measured time, so it might choose other finalists than it did for the command.
        record = msgspec.json.decode((WORK / "paper" / "record.json").read_bytes(), type=Record)
        finalists = {name: [c.recipe for c in own.cells if c.stage == 2] for name, own in record.traffic.items()}
        backtests.run("stage two", [cell for c in field for cell in c.enter(2, finalists[c.name])], race=False)
    return result | {"bare": perf_counter() - started, "bare_fits": backtests.fits, "stage_one": stage_one}


def workers() -> dict:
    [track] = distinct_tracks(contests(0, ["best_30min", "best_1hour"]))[:1]
    recipes = RECIPES[::7]

    def seconds(count: int) -> float:
        with TemporaryDirectory() as home, bare(Path(home), 0, count) as backtests:
            return timed_fill(backtests, [(Cell(track, r), w) for r in recipes for w in track.windows[:8]])

    return {"one": seconds(1), "two": seconds(2)}


def ten_times() -> dict:
    def measure(times: int) -> dict:
        done = command("run", synthetic_log("best_30min", times=times), keep=WORK / f"times{times}")
        cells = json.loads((WORK / f"times{times}" / "record.json").read_text())["traffic"]["BEST"]["cells"]
        usual = {
            c["recipe"]["learner"]["name"]: c["figures"]["seconds"] for c in cells if c["recipe"]["length"] == "50000"
        }
        return {
            "rows": done["result"]["rows"],
            "seconds": done["seconds"],
            "megabytes": done["megabytes"],
            "window": usual,
        }

    return {"usual": measure(1), "ten": measure(10)}


def main() -> None:
    full, raced = measured("study", "exhaustive", exhaustive), measured("study", "raced", raced_in_full)
    pair, sizes = measured("study", "workers", workers), measured("study", "ten_times", ten_times)

    def row(what, ours, peer, peer_seconds):
        return [what, f"{ours:,.0f} s", peer, f"{peer_seconds:,.0f} s", f"{peer_seconds / ours:.2f}x"]

    rows = [
        row(f"stage one, {full['fits']:,} fits (estimate)", full["ours"], "a plain loop (estimate)", full["plain"]),
        row("stage one, raced", raced["stage_one"], "exhaustive (estimate)", full["ours"]),
        row(
            f"the command, {raced['result']['fits']:,} fits",
            raced["seconds"],
            f"{raced['bare_fits']:,} bare fits",
            raced["bare"],
        ),
        row("two workers", pair["two"], "one", pair["one"]),
    ]
    print_table("The paper preset (synthetic)", ["what", "cvrflow", "peer", "its time", "ratio"], rows)
    rows = [
        [
            f"{own['rows']:,}",
            f"{own['seconds']:.0f} s",
            f"{own['megabytes']:,.0f} MB",
            *(f"{s:.3f} s" for s in own["window"].values()),
        ]
        for own in sizes.values()
    ]
    print_table("`cvrflow run` by size (synthetic)", ["rows", "time", "peak memory", *sizes["usual"]["window"]], rows)
