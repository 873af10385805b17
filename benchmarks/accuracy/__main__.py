"""Print every model's figures per log, and cvrflow's margin over each log's best peer.

The peers' predictions are kept in .bench/results/accuracy-peers, cvrflow's and FLAML's in .bench/results/accuracy.
"""

import argparse
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.logs import LOGS, Log
from benchmarks.accuracy.paired import Measured, measure, with_interval
from benchmarks.accuracy.peers import PEERS, Result, flaml
from benchmarks.accuracy.product import champion, single_fit
from benchmarks.harness import measured, print_table

RUN, FIT = "cvrflow run", "one fit of blend"


def results_of(log: Log, with_run: bool, with_flaml: bool) -> dict[str, Result]:
    with threadpool_limits(1):
        found = {name: measured("accuracy-peers", f"{log.name} {name}", partial(PEERS[name], log)) for name in PEERS}
        found[FIT] = measured("accuracy", f"{log.name} fit", partial(single_fit, log))
    if with_run:
        found[RUN] = measured("accuracy", f"{log.name} run", partial(champion, log))
        if with_flaml:
            found["FLAML"] = measured("accuracy", f"{log.name} FLAML", partial(flaml, log, found[RUN]["wall_seconds"]))
    return found


def print_margins(ours: str, figures: dict[Log, dict[str, Measured]]) -> None:
    """The best peer is chosen on the test rows, for each figure apart, which favours the peers."""
    lines, margins = [], {}
    for log, found in figures.items():
        if ours not in found:
            lines.append([log.name, "", "no champion", "", "no champion"])
            continue
        peers = [name for name in found if name not in (RUN, FIT)]
        by_auc = max(peers, key=lambda name: found[name].auc[0])
        by_entropy = min(peers, key=lambda name: found[name].entropy[0])
        auc, entropy = found[ours].auc - found[by_auc].auc, found[ours].entropy - found[by_entropy].entropy
        lines.append([log.name, by_auc, with_interval(auc), by_entropy, with_interval(entropy)])
        if log.has_signal:
            margins[log] = auc, entropy
    for kind, logs in {"real": [log for log in margins if not log.is_synthetic], "all": list(margins)}.items():
        if logs:
            auc, entropy = np.mean([margins[log] for log in logs], axis=0)
            title = f"mean of {len(logs)} scored logs with signal ({kind})"
            lines.append([title, "", with_interval(auc), "", with_interval(entropy)])
    headers = ["log", "best peer by AUC", "AUC (higher is better)", "best peer by entropy", "entropy (lower is better)"]
    print_table(f"{ours}, minus the best peer, with 95% paired bootstrap intervals", headers, lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", help="only the logs whose names hold one of these")
    parser.add_argument("--no-run", action="store_true", help="only the single fit, which takes seconds")
    parser.add_argument("--no-flaml", action="store_true", help="FLAML takes as long as the runs")
    options = parser.parse_args()
    logs = [log for log in LOGS if not options.logs or any(part in log.name for part in options.logs)]
    if not logs:
        parser.error(f"no such log; choose from: {'; '.join(log.name for log in LOGS)}")

    results = {log: results_of(log, not options.no_run, not options.no_flaml) for log in logs}
    figures = {}
    for log, found in results.items():
        scores = {name: np.array(result["scores"]) for name, result in found.items() if result["scores"]}
        figures[log] = measure(scores, log.labels(log.later), log.name)

    names = [name for name in dict.fromkeys([RUN, FIT, *PEERS, "FLAML"]) if name in results[logs[0]]]
    cells = {
        log: {name: f"{one.auc[0]:.3f} / {one.entropy[0]:.3f}" for name, one in found.items()}
        for log, found in figures.items()
    }
    lines = [[log.name, *(cells[log].get(name, "no champion") for name in names)] for log in logs]
    print_table("AUC / normalized entropy on the later rows", ["log", *names], lines)
    for ours in (name for name in (RUN, FIT) if name in names):
        print_margins(ours, figures)
    lines = [[log.name, *(f"{results[log][name]['cpu_seconds']:.1f}" for name in names)] for log in logs]
    print_table("CPU seconds", ["log", *names], lines)
    if RUN in names:
        runs = {log.name: results[log][RUN] for log in logs}
        lines = [
            [name, "; ".join(run["recipes"] + run["reasons"]), f"{run['wall_seconds']:.0f}"]
            for name, run in runs.items()
        ]
        print_table("What the runs chose", ["log", "champion, or why there is none", "wall seconds"], lines)


main()
