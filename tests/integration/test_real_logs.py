"""Public logs are read as they stand, and pass validation."""

import numpy as np
import pandas as pd
import pytest

from cvrflow.api.validation import validate
from cvrflow.infra.files.source import snapshot_from_files
from cvrflow.infra.settings import load_settings

LOGS = {
    "talkingdata/clicks": ("is_attributed", "click_time", 100_000, 227, {}),
    "talkingdata/clicks_resaved": ("is_attributed", "click_time", 100_000, 227, {}),
    "avazu/impressions": ("click", "time", 10_000, 1_616, {}),
    "avazu/as_saved": ("click", "hour", 10_000, 1_616, {}),
    "ipinyou/impressions": ("click", None, 47_923, 305, {}),
    "open_bandit/impressions": ("click", "timestamp", 60_000, 287, {"traffic": "policy"}),
    "bank/calls": ("y", None, 41_188, 4_640, {"ignore": "duration"}),
}


def snapshot_of(real_logs, name):
    return snapshot_from_files([real_logs / f"{name}.csv.gz"], load_settings(**LOGS[name][-1]))


@pytest.mark.parametrize("name", LOGS)
def test_a_log_is_read_as_it_stands(real_logs, name):
    snapshot = snapshot_of(real_logs, name)
    assert (snapshot.schema.target, snapshot.schema.time, snapshot.rows, snapshot.sales) == LOGS[name][:4]
    assert set(snapshot.schema.excluded) <= {"attributed_time", "duration", "id", "(column 1)"}
    assert "attributed_time" not in snapshot.schema.features
    assert validate(real_logs / f"{name}.csv.gz", **LOGS[name][-1]).failures == ()


@pytest.mark.parametrize("name", [name for name in LOGS if "saved" not in name])
def test_parts_and_shuffled_labels_pass_but_a_dead_feed_does_not(real_logs, name):
    target, time, rows, _, flags = LOGS[name]
    log = pd.read_csv(real_logs / f"{name}.csv.gz", sep=";" if "bank" in name else ",", dtype=str, na_filter=False)
    log = log.sort_values(time, kind="stable") if time else log
    for share in (0.1, 1, 0.3, 0.6, 0.8, 1):
        assert validate(log[: int(rows * share)], **flags).failures == ()
    assert validate(log.assign(**{target: np.random.default_rng(0).permutation(log[target])}), **flags).failures == ()
    log.loc[log.index[int(rows * 0.7) :], log.columns.intersection([target, "attributed_time"])] = "0"
    assert "feed of sales" in validate(log, dataset="fresh", **flags).verdict


def test_the_avazu_twins_hold_the_same_rows(real_logs):
    clean, saved = (snapshot_of(real_logs, f"avazu/{name}").traffic["ALL"] for name in ("impressions", "as_saved"))
    assert saved.levels == clean.levels
    np.testing.assert_equal((saved.codes, saved.label, saved.time), (clean.codes, clean.label, clean.time))


def test_the_talkingdata_twins_agree_to_the_minute(real_logs):
    def to_the_minute(name):
        rows = snapshot_of(real_logs, f"talkingdata/{name}").traffic["ALL"]
        table = np.column_stack([rows.codes, rows.label, rows.time // 60, np.nan_to_num(rows.sale_time // 60)])
        return table[np.lexsort(table.T)]

    np.testing.assert_equal(to_the_minute("clicks_resaved"), to_the_minute("clicks"))
