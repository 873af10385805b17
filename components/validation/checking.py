"""Validate a snapshot, by itself and against the last good one."""

from msgspec import Struct

from cvrflow.components.data.names import find_column, name_key
from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.validation.profile import Profile, profile
from cvrflow.components.validation.ratios import accept_shifts, newest_rules, overall_rules
from cvrflow.components.validation.result import Check
from cvrflow.components.validation.settings import ValidationSettings
from cvrflow.components.validation.structure import baseline_rules, own_rules


class Baseline(Struct, frozen=True, kw_only=True):
    profile: Profile
    shifts: dict[str, float] = {}  # by traffic type, the time at which an accepted shift began


def check(
    snapshot: Snapshot, baseline: Baseline | None, settings: ValidationSettings, horizon: float | None
) -> tuple[list[Check], Baseline | None]:
    """The checks, and the baseline that this snapshot would make."""
    from cvrflow.components.validation.suite import judge_own, judge_rows, judge_rules  # slow to import

    checks = judge_rows(snapshot, settings.min_rows)
    if not 0 < snapshot.sales < snapshot.rows:
        return checks, None
    new = profile(snapshot, horizon)
    old = baseline.profile if baseline else None
    same_outcome = old is not None and name_key(old.target) == name_key(new.target)
    shifts = baseline.shifts if baseline and same_outcome and baseline.profile.timed == new.timed else {}
    rules = [
        *own_rules(snapshot, new, settings),
        *(baseline_rules(snapshot, new, old, settings) if old else ()),
        *overall_rules(new, old if same_outcome else None, settings),
        *newest_rules(snapshot, settings, horizon, shifts),
    ]
    checks += [*judge_rules(rules), *judge_own(snapshot, settings.expectations)]
    if any(item.status == "failed" for item in checks):
        shifts = accept_shifts(snapshot, settings, horizon, shifts)
    return checks, Baseline(profile=new, shifts=shifts)


def is_another_log(snapshot: Snapshot, baseline: Baseline) -> bool:
    names = [*snapshot.schema.features, *snapshot.schema.excluded]
    shared = sum(find_column(baseline.profile.names, name) is not None for name in names)
    return shared * 3 < min(len(names), len(baseline.profile.columns))
