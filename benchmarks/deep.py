"""The deep learners beside DeepCTR-Torch, and paper 2's ablations and baselines.

    python -m benchmarks.deep [speed] [accuracy]

The peer needs `pip install deepctr-torch==0.3.0`, which brings tqdm and also imports requests and packaging.
Both sides get one CPU thread, the same embedding rows, architecture, batch size, and rows to stop early on.
cvrflow's defaults were chosen with these logs in view; the peer keeps its own initialisation and penalties.
"""

import contextlib
import io
import os
import sys
from functools import cache, partial
from statistics import fmean, median, stdev
from time import process_time
from types import ModuleType

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.harness import DATA, WORK, measured, print_table, synthetic_log
from cvrflow.components.learners.catalogue import make_learner
from cvrflow.components.learners.deep.fields import Fields
from cvrflow.components.learners.deep.variants import ABLATIONS, BASELINES
from cvrflow.components.model.recipe import Part, generator
from cvrflow.components.model.vocabulary import Vocabulary
from cvrflow.infra.files.source import snapshot_from_files
from cvrflow.infra.settings import Settings

# Training and test rows, in time order.
LOGS = {"talkingdata": (50_000, 50_000), "avazu": (7_000, 3_000), "best_30min": (50_000, 30_000)}
SHARED = ("deepfm", "wide_deep", "pnn", "xdeepfm")
SEEDS = (0, 1, 2)
PEER_BATCH = 256  # its default


@cache
def split(log):
    paths = {"talkingdata": DATA / "talkingdata" / "clicks.csv.gz", "avazu": DATA / "avazu" / "impressions.csv.gz"}
    snapshot = snapshot_from_files([paths.get(log) or synthetic_log(log)], Settings(home=WORK / "home"))
    [rows] = snapshot.traffic.values()
    cut, tested = LOGS[log]
    vocabulary, training = Vocabulary.fit(rows[:cut])
    test = rows[cut : cut + tested]
    return training, test.encoded(vocabulary.translate(test), test.numbers, training.sizes)


@cache
def deepctr():
    """Its `utils` module asks a package index for the newest version on import, so a silent one takes its place."""
    silent = ModuleType("deepctr_torch.utils")
    silent.check_version = lambda version: None
    sys.modules[silent.__name__] = silent
    import deepctr_torch
    import torch

    torch.set_num_threads(1)
    return deepctr_torch


class Peer:
    """DeepCTR-Torch's model of the same architecture. It has no binning or rare levels, so it is given ours."""

    def __init__(self, name, log, seed, batch_size):
        package, own = deepctr(), make_learner(Part(name))
        training, test = split(log)
        cut = int(np.ceil(len(training) * (1 - own.validation)))
        self.parts = {"training": training[:cut], "validation": training[cut:], "test": test}
        columns = np.arange(test.codes.shape[1] + test.numbers.shape[1])
        fields = Fields.fit(training[:cut], columns, own.bins, own.min_count)
        self.inputs = {
            part: {
                f"f{field}": codes
                for field, codes in enumerate((fields.slots(rows.codes, rows.numbers) - fields.starts[:-1]).T)
            }
            for part, rows in self.parts.items()
        }
        features = [
            package.inputs.SparseFeat(f"f{field}", int(size), own.embedding)
            for field, size in enumerate(np.diff(fields.starts))
        ]
        models = package.models
        cin = {"cin_layer_size": own.cin_layers, "cin_split_half": False, "cin_activation": "linear"}
        make = {
            "deepfm": partial(models.DeepFM, features),
            "wide_deep": partial(models.WDL, features),
            "pnn": models.PNN,
            "xdeepfm": partial(models.xDeepFM, features, **cin),
        }[name]
        self.model = make(features, dnn_hidden_units=own.layers, dnn_dropout=own.dropout, seed=seed)
        self.model.compile("adam", "binary_crossentropy")
        self.own, self.batch_size = own, batch_size

    def epoch(self):
        """Train for one epoch, and return the validation loss."""
        with contextlib.redirect_stdout(io.StringIO()):
            label = self.parts["training"].label.astype(np.float32)
            self.model.fit(self.inputs["training"], label, self.batch_size, verbose=0)
        scores = self.scores("validation").clip(1e-7, 1 - 1e-7)
        return -np.log(np.where(self.parts["validation"].label, scores, 1 - scores)).mean()

    def scores(self, part):
        return self.model.predict(self.inputs[part], 2048).ravel()

    def auc(self):
        losses = []
        while len(losses) < self.own.epochs and (not losses or len(losses) - np.argmin(losses) <= self.own.patience):
            losses.append(self.epoch())
            if losses[-1] == min(losses):
                best = {name: weight.clone() for name, weight in self.model.state_dict().items()}
        self.model.load_state_dict(best)
        return roc_auc_score(self.parts["test"].label, self.scores("test"))


def cpu_seconds(work):
    started = process_time()
    work()
    return process_time() - started


def epoch_seconds(name, log, batch_size, repeats=3):
    """Turn about. Ours is a third of the shortest fit, so it shares that fit's set-up, which the peer is spared."""
    own, peer = (
        make_learner(Part(name, {"batch_size": batch_size, "epochs": 3, "patience": 3})),
        Peer(name, log, 0, batch_size),
    )
    fit = partial(own.fit, split(log)[0], generator(0))
    ours, theirs = zip(*((cpu_seconds(fit), cpu_seconds(peer.epoch)) for _ in range(repeats)), strict=True)
    return {"ours": median(ours) / own.epochs, "peer": median(theirs)}


def own_result(part, log, seed):
    training, test = split(log)
    learner, started = make_learner(part), process_time()
    predictor = learner.fit(training, generator(seed))
    seconds = process_time() - started
    scores = predictor.predict(test.codes, test.numbers)
    return {"auc": roc_auc_score(test.label, scores), "epochs": len(predictor.curve), "seconds": seconds}


def own_aucs(part, log):
    cases = {f"accuracy {log} {part} {seed}": partial(own_result, part, log, seed) for seed in SEEDS}
    return [measured("deep", case, measure)["auc"] for case, measure in cases.items()]


def peer_auc(name, log, seed):
    return measured("deep", f"accuracy {log} peer {name} {seed}", lambda: Peer(name, log, seed, PEER_BATCH).auc())


def spread(aucs):
    return f"{fmean(aucs):.4f} ± {stdev(aucs):.4f}"


def speed():
    rows = []
    for log in LOGS:
        for name in SHARED:
            for batch in (PEER_BATCH, 1024):
                got = measured("deep", f"speed {log} {name} {batch}", partial(epoch_seconds, name, log, batch))
                ours, peer = got["ours"], got["peer"]
                rows.append([log, name, batch, f"{ours:.3f}", f"{peer:.3f}", f"{peer / ours:.1f}×"])
    headers = ["log", "model", "batch", "cvrflow", "DeepCTR-Torch", "speed-up"]
    print_table("CPU seconds for one epoch and its validation (median of three)", headers, rows)


def accuracy():
    rows = [[label, *(spread(own_aucs(part, log)) for log in LOGS)] for label, part in (ABLATIONS | BASELINES).items()]
    print_table("Paper 2's ablations and baselines: test AUC, mean ± deviation of three seeds", ["model", *LOGS], rows)
    rows = []
    for log in LOGS:
        for name in SHARED:
            ours = own_aucs(Part(name, {"batch_size": PEER_BATCH}), log)
            theirs = [peer_auc(name, log, seed) for seed in SEEDS]
            rows.append([log, name, spread(ours), spread(theirs), f"{fmean(ours) - fmean(theirs):+.4f}"])
    headers = ["log", "model", "cvrflow", "DeepCTR-Torch", "difference"]
    print_table(f"Test AUC in batches of {PEER_BATCH}, mean ± deviation of three seeds", headers, rows)


if __name__ == "__main__":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    for section in sys.argv[1:] or ("speed", "accuracy"):
        {"speed": speed, "accuracy": accuracy}[section]()
