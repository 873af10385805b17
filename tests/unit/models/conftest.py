from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import strategies as st

from cvrflow.components.data.rows import Rows
from cvrflow.components.model.vocabulary import Vocabulary

TEXTS = ["", "007", "7", "-2.5", "NA", "top banner", "top_banner", "16:9", "a|b", "1e999", "18446744073709551615"]


@st.composite
def _windows(draw):
    n, categories, numbers = draw(st.integers(2, 40)), draw(st.integers(0, 3)), draw(st.integers(0, 2))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    levels = [sorted(draw(st.sets(st.sampled_from(TEXTS), min_size=1, max_size=6))) for _ in range(categories)]
    codes = np.array([rng.integers(len(texts), size=n) for texts in levels], np.int32).reshape(categories, n)
    label = rng.permutation(n) < draw(st.integers(1, n - 1))
    rows = Rows(
        codes=np.ascontiguousarray(codes.T),
        numbers=np.where(rng.random((n, numbers)) < 0.2, np.nan, rng.integers(4, size=(n, numbers)) / 2),
        label=label,
        weight=np.ones(n),
        time=np.arange(n, dtype=float),
        sale_time=np.full(n, np.nan),
        sizes=tuple(map(len, levels)),
        levels=tuple(pa.array(texts, pa.string()) for texts in levels),
    )
    if draw(st.booleans()):
        rows = replace(rows, weight=rng.uniform(0.5, 2, n) * np.where(label, 0.25, 30))
    return Vocabulary.fit(rows)[1]


@pytest.fixture(scope="session")
def windows():
    """A strategy for small, awkward training windows that hold both classes."""
    return _windows()
