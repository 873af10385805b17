import json
from functools import reduce

import pytest

from cvrflow.components.data.reading import Reading
from cvrflow.components.errors import InputError
from cvrflow.infra.dsp.settings import DspSettings, Fields
from cvrflow.infra.dsp.sifting import Sifter
from cvrflow.infra.settings import load_settings
from tests.dsp import START, redirect, redirects, sale


def sift(events, stream="redirects", **dsp):
    return Sifter(stream, DspSettings(**dsp), Reading()).sift(events)


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (None, "not a JSON object"),
        ([redirect(9)], "not a JSON object"),
        (redirect(9, click_id=None), "click_id is missing"),
        (redirect(9, click_id=" "), "click_id is missing"),
        (redirect(9, click_id="x" * 600), "click_id is too long"),
        (redirect(9, traffic=""), "traffic is missing"),
        (redirect(9, click_time=None), "click_time is missing"),
        (redirect(9, click_time="2024-13-45"), "click_time is not a time"),
        (redirect(9, click_time="03/04/2024"), "date_order"),
        (redirect(9, click_time=-5), "click_time is not a time"),
        (redirect(9, click_time="9999-01-01"), "over a year ahead"),
        (redirect(9, site="x" * 70_000), "larger than 65536 bytes"),
        (redirect(9, site="\ud800"), "not valid UTF-8"),
        (redirect(9, site=["\ud800"]), "not valid UTF-8"),
        (redirect(9, **{"\ud800": "x"}), "not valid UTF-8"),
        (redirect(9, **{"x" * 600: "x"}), "name is longer"),
        (redirect(9, **{f"a{n}": "x" for n in range(1000)}), "beyond 1000 attribute names"),
        (redirect(9, site=reduce(lambda inner, _: [inner], range(500), [])), "nested deeper than 16"),
    ],
)
def test_a_malformed_event_costs_only_itself(event, reason):
    sifted = sift([redirect(1), event, redirect(2)])
    assert [(d["_id"], d["time"] - START) for d in sifted.documents] == [("c1", 1), ("c2", 2)]
    [(text, found)] = sifted.refused
    assert reason in found
    text.encode()


def test_a_sale_needs_its_time_unless_the_dsp_has_none():
    assert "sale_time is missing" in sift([redirect(1)], "sales").refused[0][1]
    assert "sale_time is not a time" in sift([sale(1) | {"sale_time": "later"}], "sales").refused[0][1]
    assert len(sift([redirect(1)], "sales", fields=Fields(sale_time="")).documents) == 1


def test_one_reply_may_spell_times_in_several_ways():
    spellings = [START, START * 1000, f"{START}.0", "2024-01-01 01:00:00+01:00", "2024-01-01T00:00:00Z"]
    events = [redirect(n, click_time=spelling) for n, spelling in enumerate(spellings)]
    assert [document["time"] for document in sift(events).documents] == [START] * 5


def test_repeats_are_dropped_however_the_id_is_typed():
    sifter = Sifter("redirects", DspSettings(), Reading())
    first = sifter.sift([redirect(1, click_id=7), redirect(1, click_id=7.0), redirect(2, click_id="007")])
    second = sifter.sift([redirect(1, click_id="7"), redirect(3)])
    assert [[d["_id"] for d in batch.documents] for batch in (first, second)] == [["7", "007"], ["c3"]]
    assert (first.repeated, second.repeated) == (1, 1)


def test_the_memory_of_ids_is_bounded(monkeypatch):
    monkeypatch.setattr("cvrflow.infra.dsp.sifting._REMEMBERED", 50)
    sifter = Sifter("redirects", DspSettings(), Reading())
    for start in range(0, 1000, 100):
        sifter.sift(redirects(start, start + 100))
    assert [sifter.sift([redirect(n)]).repeated for n in (999, 0)] == [1, 0]


def test_a_straggler_does_not_stretch_the_period():
    sifted = sift([redirect(-7 * 86_400), *redirects(0, 50)])
    assert (len(sifted.documents), sifted.start - START, sifted.end - START) == (51, 0, 49)


@pytest.mark.parametrize("url", ["dsp", "ftp://dsp.test", "https://me:hunter2@dsp.test", "https://dsp.test?k=hunter2"])
def test_a_url_is_http_and_holds_no_secret(url):
    with pytest.raises(InputError, match="URL must") as raised:
        load_settings(dsp={"url": url})
    assert "hunter2" not in json.dumps(str(raised.value))
