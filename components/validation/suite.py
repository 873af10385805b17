"""Great Expectations judges the rows and their measures. Measuring first keeps its work small on any log."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import great_expectations as gx
import numpy as np
import pandas as pd
import pyarrow as pa
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.registry import get_expectation_impl

from cvrflow.components.data.names import find_column, listed
from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.data.values import level, try_numbers
from cvrflow.components.errors import InputError
from cvrflow.components.validation.result import Check, Status
from cvrflow.components.validation.rule import Rule

_BETWEEN = "expect_column_values_to_be_between"
_MOST_TOLD = 10  # of one rule's findings
_COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")
_ARITHMETIC = r"_(values|min|max|mean|median|sum|stdev|quantile_values)_to_be_between|z_scores|creasing|greater|_sum_"


def judge_rows(snapshot: Snapshot, min_rows: int) -> list[Check]:
    """Without enough rows of both classes, no other measure means anything."""
    label = np.concatenate([rows.label for rows in snapshot.traffic.values()] or [np.empty(0, bool)])
    expectations = [
        gx.expectations.ExpectTableRowCountToBeBetween(min_value=min_rows),
        gx.expectations.ExpectColumnMeanToBeBetween(
            column="sale", min_value=0, max_value=1, strict_min=True, strict_max=True
        ),
    ][: 2 if len(label) else 1]
    counted = f"the log has {len(label):,} rows, and min_rows is {min_rows:,}."
    told = {
        "Row count": counted
        if len(label)
        else "the log has a header and no rows (0), so there is nothing to learn from.",
        "Both classes": (
            f'"{snapshot.schema.target}" has one class only: {snapshot.sales:,} sales in {len(label):,} rows. A model '
            "needs clicks with and without a sale. Check the feed of sales, or give --target or --positive."
        ),
    }
    results = _validate(pd.DataFrame({"sale": label}), expectations)
    return [
        Check(
            name=name,
            expectation=result.expectation_config.type,
            status="passed" if result.success else "failed",
            observed=f"{len(label):,} rows, {snapshot.sales:,} sales" if result.success else told[name],
        )
        for name, result in zip(told, results, strict=False)
    ]


def judge_rules(rules: Sequence[Rule]) -> list[Check]:
    """One check for each finding, and one for each name without any."""
    merged: dict[tuple[object, ...], Rule] = {}
    for rule in filter(lambda rule: rule.measures, rules):
        key = rule.name, rule.low, rule.high, rule.fails, rule.acceptable
        merged.setdefault(key, replace(rule, measures=[])).measures.extend(rule.measures)
    rules = list(merged.values())
    columns = {f"m{index}": [float(measure.value) for measure in rule.measures] for index, rule in enumerate(rules)}
    expectations = [
        gx.expectations.ExpectColumnValuesToBeBetween(column=column, min_value=rule.low, max_value=rule.high)
        for column, rule in zip(columns, rules, strict=True)
    ]
    frame = pd.DataFrame({name: pd.Series(values) for name, values in columns.items()})
    findings: dict[str, dict[str, Check]] = {rule.name: {} for rule in rules}
    for rule, result in zip(rules, _validate(frame, expectations, "COMPLETE"), strict=True):
        for index in result.result["unexpected_index_list"][:_MOST_TOLD]:
            observed = rule.measures[index].observed
            status: Status = "failed" if rule.fails else "warning"
            check = Check(
                name=rule.name, expectation=_BETWEEN, status=status, observed=observed, acceptable=rule.acceptable
            )
            findings[rule.name].setdefault(observed, check)  # the failing limit comes before the warning one
    return [
        check
        for name, found in findings.items()
        for check in found.values() or [Check(name=name, expectation=_BETWEEN, status="passed", observed="in range")]
    ]


def judge_own(snapshot: Snapshot, configured: Sequence[Mapping[str, Any]]) -> Iterator[Check]:
    """The config's expectations, each on the columns that it names."""
    for given in configured:
        arguments = {name: value for name, value in given.items() if name not in ("type", "kwargs")}
        arguments |= given.get("kwargs", {})
        kind = given["type"]
        if kind[:1].isupper():
            kind = re.sub(r"(?<!^)(?=[A-Z])", "_", kind).lower()
        named = [name for key in _COLUMN_ARGUMENTS for name in np.ravel(arguments.get(key, [])).tolist()]
        conditional = [name for name in _kept(snapshot) if name in str(arguments.get("row_condition", ""))]
        arithmetic = re.search(_ARITHMETIC, kind) is not None
        frame = _frame(snapshot, dict.fromkeys([*named, *conditional] or _kept(snapshot)), arithmetic, bool(named))
        if "value_set" in arguments and named[0:1] and named[0] in frame and frame[named[0]].dtype == "str":
            arguments["value_set"] = [level(value) for value in arguments["value_set"]]
        [result] = _validate(frame, [_expectation(kind, arguments)])
        status: Status = "warning" if arguments.get("severity") in ("warning", "info") else "failed"
        absent = [name for name in named if name not in frame]
        unknown = f"a snapshot has no column {listed(absent)}; it keeps {listed(_kept(snapshot))}."
        yield Check(
            name=f"Own expectation{f' of {listed(named)}' if named else ''}",
            expectation=kind,
            status="passed" if result.success else status,
            observed=unknown if absent else _observed(result),
        )


def _validate(frame: pd.DataFrame, expectations: Sequence[Any], detail: str = "BASIC") -> list[Any]:
    """The results, in the expectations' order."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("snapshot").add_dataframe_asset("clicks")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    for index, expectation in enumerate(expectations):
        expectation.meta = {"index": index}
    suite = gx.ExpectationSuite(name="cvrflow", expectations=expectations)
    results = batch.validate(suite, result_format=detail).results
    return sorted(results, key=lambda result: result.expectation_config.meta["index"])


def _expectation(kind: str, arguments: Mapping[str, Any]) -> Any:
    try:
        return get_expectation_impl(kind)(**arguments)
    except (gx.exceptions.GreatExpectationsError, ValueError, TypeError) as error:
        problem = " ".join(str(error).split())
        raise InputError(
            f"Bad expectation {kind} under [validation]: {problem}. Correct its type or arguments."
        ) from None


def _observed(result: Any) -> str:
    found = result.result
    if "observed_value" in found:
        return f"observed {str(found['observed_value'])[:300]}"
    if "unexpected_count" in found:
        examples = listed(dict.fromkeys(map(str, found.get("partial_unexpected_list", ()))), most=5)
        return f"{found['unexpected_count']:,} unexpected values{f', such as {examples}' if examples else ''}"
    errors = (info.get("exception_message") for info in result.exception_info.values() if hasattr(info, "get"))
    return next(filter(None, errors), result.exception_info.get("exception_message") or f"success is {result.success}")


def _kept(snapshot: Snapshot) -> list[str]:
    schema = snapshot.schema
    names = (schema.target, schema.time, schema.sale_time, schema.traffic, *schema.features)
    return list(dict.fromkeys(filter(None, names)))


def _frame(snapshot: Snapshot, names: Mapping[str, None], arithmetic: bool, values: bool) -> pd.DataFrame:
    """An expectation of the whole table needs its names and length, but no `values`."""
    kept = _kept(snapshot)
    found = {name: own for name in names if (own := find_column(kept, name))}
    blank = np.zeros(snapshot.rows, bool)
    columns = {name: _column(snapshot, own, arithmetic) if values else blank for name, own in found.items()}
    return pd.DataFrame(columns, copy=False)


def _column(snapshot: Snapshot, name: str, arithmetic: bool) -> Any:
    schema, parts = snapshot.schema, list(snapshot.traffic.values())
    if name == schema.target:
        return np.concatenate([rows.label for rows in parts]).astype(np.int8)
    if name in (schema.time, schema.sale_time):
        times = np.concatenate([rows.time if name == schema.time else rows.sale_time for rows in parts])
        return np.round(times * 1e6).astype("datetime64[us]")
    if name in schema.numbers:
        return np.concatenate([rows.numbers[:, schema.numbers.index(name)] for rows in parts])
    if name in schema.categories:
        index = schema.categories.index(name)
        texts, codes = parts[0].levels[index], np.concatenate([rows.codes[:, index] for rows in parts])
    else:
        texts, codes = pa.array(list(snapshot.traffic)), np.repeat(np.arange(len(parts)), list(map(len, parts)))
    numbers, unreadable = try_numbers(texts, schema.decimal)
    if arithmetic and not len(unreadable):
        return numbers[codes]
    return pd.Series(texts.take(pa.array(codes, mask=(codes == 0) & (texts[0].as_py() == ""))), dtype="str")
