import math
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from cvrflow.components.data.columns import CellError, read_numbers
from cvrflow.components.data.labels import parse_labels
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.times import parse_times, settle_time_format
from cvrflow.components.data.values import level, levels, number
from cvrflow.components.errors import InputError

MOMENT = datetime(2024, 3, 25, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "array",
    [
        pa.array(["007", "7", "NA", None, "", " x ", "42.0", "-3.00", "4.10", "4.000", "TRUE", "Co\u0302te", "1e5"]),
        pa.array([0.0, -0.0, 42.0, 0.1, 1e-7, 1e12, 123456789012.5, 1.5e19, math.nan, math.inf, None]),
        pa.array([0, 2**64 - 1, None], pa.uint64()),
        pa.array([True, False, None]),
        pa.array([MOMENT, MOMENT.replace(microsecond=500), None]),
        pa.array([MOMENT.replace(tzinfo=None)]),
        pa.array([date(2024, 3, 25)]),
        pa.array([Decimal("42.00"), Decimal("0.25")]),
        pa.array([[1, 2], None]),
        pa.array(["b", None, "a"]).dictionary_encode(),
    ],
    ids=lambda array: str(array.type),
)
def test_one_value_and_a_whole_array_get_the_same_levels(array):
    assert levels(array).to_pylist() == [level(value) for value in array.to_pylist()]


def test_spellings_of_one_value_are_one_level():
    assert {level(value) for value in (42, 42.0, "42", " 42.0", np.int8(42), np.float32(42))} == {"42"}
    assert level("Co\u0302te") == level("Côte")
    assert levels(pa.array([0.1], pa.float32())).to_pylist() == [level(np.float32(0.1))] == ["0.1"]


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ("1.5", ".", 1.5),
        ("-1,234.5", ".", -1234.5),
        ("−2e3", ".", -2000),
        ("1,5", ",", 1.5),
        ("1.234,5", ",", 1234.5),
        ("1\xa0234,5", ",", 1234.5),
        ("4.857", ",", 4.857),
        ("", ".", math.nan),
        ("n/a", ".", math.nan),
        ("1e999", ".", math.nan),
    ],
)
def test_numbers(text, decimal, expected):
    np.testing.assert_equal([number(text, decimal), *read_numbers(pa.array([text]), "bid", decimal)], [expected] * 2)


@pytest.mark.parametrize("text", ["1,5", "1_0", "about 3", "\uff11", "1,23\uff14"])
def test_what_is_no_number_is_refused(text):
    for read in (lambda: number(text), lambda: read_numbers(pa.array(["1", text]), "bid", ".")):
        with pytest.raises(InputError, match=text):
            read()


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-25 14:30:00",
        "2024-03-25T14:30:00.000000000Z",
        "2024-03-25 16:30+02:00",
        "2024-03-25 09:00:00 -0530",
        "2024-03-25 14:30:00 UTC",
        "2024/3/25 14:30",
        "25/03/2024 14:30",
        "3/25/24 2:30 PM",
        "25.03.2024 14:30:00",
        "25 Mar 2024 14:30",
        "25/Mar/2024:14:30:00 +0000",
        "Mon, 25 Mar 2024 14:30:00 GMT",
        "March 25, 2024, 2:30 pm",
        "20240325T143000Z",
        "1711377000",
        "1711377000000",
        "1711377000000000000",
        "202403251430",
        "2403251430",
        "240325143000",
        "20240325143000000",
        "45376.60416667",
    ],
)
def test_spellings_of_a_time(text):
    np.testing.assert_equal(parse_times(pa.array([text, None]), Reading()), [MOMENT.timestamp(), math.nan])


def test_bare_numbers_are_read_alike_when_one_comes_alone():
    time_format = settle_time_format(pa.array(["20110101", "20113023"]))
    [alone] = parse_times(pa.array(["20110101"]), Reading(), time_format)
    assert (time_format, alone) == ("YYMMDDhh", datetime(2020, 11, 1, 1, tzinfo=UTC).timestamp())


@pytest.mark.parametrize(
    ("values", "order", "expected"),
    [
        ([1711377000, 1711377060], None, "epoch"),
        (range(1701010000, 1701010050), None, "epoch"),
        ([1711377000000], None, "epoch"),
        ([45376.5], None, "spreadsheet"),
        ([f"2003{day:02}{hour:02}" for day in range(1, 8) for hour in range(24)], None, "YYMMDDhh"),
        ([f"140325{hour:02}{minute:02}" for hour in range(3) for minute in range(60)], None, "YYMMDDhhmm"),
        ([20030101, 20030102], None, "YYYYMMDD"),
        ([20030101, 20030102], "year-first", "YYMMDDhh"),
    ],
)
def test_what_bare_numbers_mean(values, order, expected):
    assert settle_time_format(pa.array(map(str, values)), order) == expected


@pytest.mark.parametrize("dates", [["24-03-25"], ["24-03-25", "24-04-05"], ["24/03/25", "24/04/05"]])
def test_a_short_year_that_may_come_first_is_never_guessed(dates):
    column = pa.array([f"{date} 14:30" for date in dates])
    with pytest.raises(InputError, match="--date-order year-first"):
        parse_times(column, Reading())
    assert parse_times(column, Reading(date_order="year-first"))[0] == MOMENT.timestamp()
    assert parse_times(pa.array(["25-03-24 14:30", "05-04-24"]), Reading())[0] == MOMENT.timestamp()


def test_a_clock_change_night_goes_by_instant():
    summer, winter = parse_times(pa.array(["2024-10-27 02:30+02:00", "2024-10-27 02:10+01:00"]), Reading())
    assert winter - summer == 40 * 60


def test_the_order_of_day_and_month_is_never_guessed():
    april = datetime(2024, 4, 3, tzinfo=UTC).timestamp()
    with pytest.raises(InputError, match=r"03/04/2024.*ambiguous.*--date-order"):
        parse_times(pa.array(["03/04/2024"]), Reading())
    assert parse_times(pa.array(["03/04/2024"]), Reading(date_order="day-first"))[0] == april
    assert parse_times(pa.chunked_array([["03/04/2024"], ["25/04/2024"]]), Reading())[0] == april
    with pytest.raises(CellError, match=r"Row 2.*04/25/2024"):
        parse_times(pa.array(["25/04/2024", "04/25/2024"]), Reading())


@pytest.mark.parametrize("text", ["2023-02-29", "2024-03-25 25:00", "2024-03-25 14:30 CET", "soon"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(CellError, match=f"Row 2.*{text}"):
        parse_times(pa.array(["2024-03-25", text]), Reading())


@pytest.mark.parametrize(
    "pair",
    [
        ("1", "0"),
        ("1.0", "0.0"),
        ("1", "-1"),
        ("TRUE", "false"),
        ("Yes", "No"),
        ("Y", "N"),
        ("sale", "no sale"),
        ("click", "no click"),
        ("1,0", "-1,0"),
    ],
)
def test_spellings_of_labels(pair):
    assert parse_labels(pa.array(pair)).tolist() == [True, False]


@pytest.mark.parametrize("third", ["pending", "2", "-1", None])
def test_a_third_outcome_is_not_relabelled_unless_asked(third):
    column = pa.array(["1", "0", third])
    with pytest.raises(CellError, match=r"Row 3.*--positive"):
        parse_labels(column)
    assert parse_labels(column, positive="1").tolist() == [True, False, False]


@pytest.mark.parametrize("values", [["no click", "sale", "click"], ["0,0", "1,0", "-1,0"], ["no", "yes", "-1"]])
def test_three_outcomes_are_not_folded_into_two(values):
    with pytest.raises(CellError, match=r"Row 3.*--positive"):
        parse_labels(pa.array(values))
