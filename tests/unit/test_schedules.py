import pytest

from cvrflow.components.errors import InputError
from cvrflow.infra.services.deploying import definition
from cvrflow.infra.settings import load_settings

DSP = {"url": "https://dsp.example.com"}
LOOP = {"collect", "refit", "monitor", "study"}


def schedules(**flags):
    deployments = definition(load_settings(**flags))["deployments"]
    return {entry["name"]: entry["schedules"][0] for entry in deployments if entry["schedules"]}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, set()),
        ({"dataset": "demo"}, set()),
        ({"services": {"study": "1h"}}, set()),
        ({"services": {"simulator": True}}, LOOP),
        ({"dsp": DSP}, LOOP),
        ({"paths": ["exports"]}, LOOP),
        ({"dataset": "imported"}, LOOP - {"collect"}),
        ({"dsp": DSP, "services": {"refit": "off"}}, LOOP - {"refit"}),
    ],
)
def test_only_real_or_asked_for_traffic_is_scheduled(flags, expected):
    assert set(schedules(**flags)) == expected


def test_the_config_replaces_a_default_schedule():
    found = schedules(dsp=DSP, services={"refit": "2h", "study": "0 4 * * 1", "timezone": "Europe/Lisbon"})

    assert found["refit"] == {"interval": 7200, "slug": "regular", "timezone": "Europe/Lisbon"}
    assert found["study"]["cron"] == "0 4 * * 1"
    assert found["collect"]["cron"] == "*/15 * * * *"


@pytest.mark.parametrize(
    ("services", "named"),
    [({"study": "nightly"}, "nightly"), ({"study": "99 4 * * *"}, "99 4"), ({"timezone": "Mars/Base"}, "Mars/Base")],
)
def test_a_bad_schedule_is_refused_by_name(services, named):
    with pytest.raises(InputError, match=named):
        schedules(dsp=DSP, services=services)
