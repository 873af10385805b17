"""The plain member: logistic regression with one penalty. It alone follows a number beyond its training range."""

from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.median import MedianFill
from cvrflow.components.learners.logistic import fit_linear
from cvrflow.components.learners.members.member import Member


def fit_ridge(rows: Rows) -> Member:
    medians, rows = MedianFill.fit(rows)
    return Member((medians,), fit_linear(rows, l2=10.0))
