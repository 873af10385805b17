"""The plain member: logistic regression with one penalty. It alone follows a number beyond its training range."""

from dataclasses import replace

from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.median import MedianFill
from cvrflow.components.learners.logistic import fit_linear
from cvrflow.components.learners.members.member import Member, Trend
from cvrflow.components.model.calibration import recency

_OLDEST = 0.2  # what a row still counts for, however far the rate has drifted since


def fit_ridge(rows: Rows) -> tuple[Member, Trend]:
    medians, rows = MedianFill.fit(rows)
    recent = _OLDEST + (1 - _OLDEST) * recency(rows)
    linear = fit_linear(replace(rows, weight=rows.weight * recent), l2=4.0)
    return Member((medians,), linear), Trend(rows.numbers.min(axis=0), rows.numbers.max(axis=0), linear.slopes)
