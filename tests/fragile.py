"""A user's own classifier, which can be slow, can kill its worker, and keeps a tally of its fits."""

import os
import signal
import time
from pathlib import Path

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression


class Fragile(ClassifierMixin, BaseEstimator):
    def __init__(self, tally="", pause=0.0, die=None):
        self.tally, self.pause, self.die = tally, pause, die

    def fit(self, x, y, sample_weight=None):
        if len(y) > 200:  # not the warm-up
            with Path(self.tally).open("a") as tally:
                tally.write(f"{os.getpid()}\n")
            died = Path(self.tally).with_suffix(".died")
            if self.die == "always" or (self.die == "once" and not died.exists()):
                died.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(self.pause)
        self.model_ = LogisticRegression().fit(x, y, sample_weight)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, x):
        return self.model_.predict_proba(x)
