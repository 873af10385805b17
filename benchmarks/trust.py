"""Calibration, true rates, and the error rates of the gate and the monitor. None needs a quiet machine."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec import structs

import cvrflow
from benchmarks.harness import measured, print_table, synthetic_log
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.study.traffic import traffic_of
from cvrflow.components.study.windows import newest
from cvrflow.infra.dsp.collecting import collect
from cvrflow.infra.dsp.simulator import Simulator, paged, running_clock
from cvrflow.infra.dsp.world import HOUR, Scenario, World
from cvrflow.infra.mongo.snapshots import snapshot_from_store
from cvrflow.infra.services.session import mongo_uri, running
from cvrflow.infra.settings import Settings
from tests.simulated_scores import challenger_wins, monitor_alarms, noise_passes

BALANCERS = ("none", "under", "over", "both", "smote")
TRIALS = 1000
_COLLECTING_SECONDS = 20
# The rates of the default preset's stage-two windows, on best_30min and on test_1hour.
SIZES = {"BEST": [0.0385] * 10, "TEST": [0.0035] * 12}
# Hours of traffic, and what is hard about it.
MARKETS = {
    "sales collected 10 times as completely as clicks": (
        24,
        Scenario(clicks_per_hour=30_000, click_share=0.1, delay=60),
    ),
    "a third of the window's sales still to come": (36, Scenario(delay=5.5 * HOUR)),
    "both": (36, Scenario(clicks_per_hour=75_000, click_share=0.1, delay=4.5 * HOUR)),
}


def calibration(learner: str, balancer: str) -> float:
    return cvrflow.backtest(synthetic_log("best_30min"), balancer=balancer, learner=learner, windows=20, workers=1)[
        "calibration"
    ]


def true_rate(hours: int, scenario: Scenario) -> dict:
    """The champion's mean score on BEST traffic, beside that of the same fit on the rows as they were stored."""
    world, until = World(scenario), scenario.start + hours * HOUR
    with TemporaryDirectory() as home, running(settings := Settings(home=Path(home)), "mongo"):
        # The clock has to run while it is sampled, since the rates come from the totals' differences.
        clock = running_clock(world, hours * scenario.clicks_per_hour / _COLLECTING_SECONDS, until)
        with Simulator(world, clock).serving() as url:
            settings = structs.replace(settings, dsp=structs.replace(paged(url), seconds=1.3 * _COLLECTING_SECONDS))
            collect(mongo_uri(settings), settings, "market")
            snapshot = snapshot_from_store(mongo_uri(settings), "market", settings)
    [best] = [traffic for traffic in traffic_of(snapshot, None, None) if traffic.name == "BEST"]
    train = newest(best.rows, "50000", snapshot.observed_until, seed=0)
    truth = world.truth(train.time[0], until)["BEST"]

    def mean_score(rows) -> float:
        scores = fit(Recipe.of("onehot", "none", "logistic"), rows, seed=0).predict_rows(best.rows[-len(train) :])
        return float(np.average(scores, weights=train.weight))

    uncorrected = mean_score(replace(train, weight=np.ones(len(train))))
    return {"true": truth.rate, "pending": truth.pending, "corrected": mean_score(train), "uncorrected": uncorrected}


def share(trial, trials: int = TRIALS) -> float:
    rng = np.random.default_rng(0)
    return float(np.mean([bool(trial(rng)) for _ in range(trials)]))


def main() -> None:
    rows = [
        [learner, *(f"{measured('trust', f'{learner}-{b}', partial(calibration, learner, b)):.3f}" for b in BALANCERS)]
        for learner in ("logistic", "xgboost")
    ]
    print_table("Predicted over observed sales on best_30min (synthetic)", ["learner", *BALANCERS], rows)

    rows = []
    for name, market in MARKETS.items():
        own = measured("trust", name, lambda market=market: true_rate(*market))
        scores = (f"{own[key]:.2%} ({own[key] / own['true']:.2f}x)" for key in ("corrected", "uncorrected"))
        rows.append([name, f"{own['pending']:.0%}", f"{own['true']:.2%}", *scores])
    print_table("Mean score on the simulator", ["market", "still to come", "true rate", "cvrflow", "uncorrected"], rows)

    trials = {
        "no signal, best of three": lambda rates: lambda rng: noise_passes(rng, rates),
        "no signal, drifting rate": lambda rates: (
            lambda rng: noise_passes(rng, np.linspace(0.3, 1.7, len(rates)) * rates)
        ),
        "a challenger no better": lambda rates: lambda rng: challenger_wins(rng, rates, 0.0),
        "a challenger 0.02 AUC better": lambda rates: lambda rng: challenger_wins(rng, rates, 0.02),
    }
    rows = [
        [
            name,
            *(
                f"{measured('trust', f'{name} {size}', partial(share, trial(rates))):.1%}"
                for size, rates in SIZES.items()
            ),
        ]
        for name, trial in trials.items()
    ]
    print_table(f"What the gate passes, in {TRIALS:,} trials on simulated scores", ["candidate", *SIZES], rows)

    changes = {
        "steady": {},
        "the rate halves": {"later_rate": 0.01},
        "AUC falls from 0.72 to 0.62": {"later_auc": 0.62},
    }
    rows = []
    for name, change in changes.items():
        count = 100 if change else TRIALS
        alarmed = measured(
            "trust", f"monitor {name}", lambda c=change, n=count: share(lambda rng: monitor_alarms(rng, **c), n)
        )
        rows.append([name, count, f"{alarmed:.1%}"])
    print_table("Monitoring runs that raise an alarm, on simulated scores", ["traffic", "trials", "alarms"], rows)


if __name__ == "__main__":
    main()
