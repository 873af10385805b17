import pytest

from cvrflow.components.errors import InputError
from cvrflow.components.model.recipe import Part
from cvrflow.infra.settings import load_settings


def test_flags_come_before_the_environment_and_that_before_the_config(tmp_path, monkeypatch):
    (tmp_path / "cvrflow.toml").write_text('seed = 1\ntarget = "a"\ntime = "t"')
    monkeypatch.setenv("CVRFLOW_SEED", "2")
    monkeypatch.setenv("CVRFLOW_TARGET", "b")
    settings = load_settings(seed=3, target=None)
    assert (settings.seed, settings.target, settings.time) == (3, "b", "t")


def test_a_configs_paths_start_at_its_own_folder(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/my.toml").write_text('paths = ["logs"]')
    assert load_settings("project/my.toml").paths == (tmp_path / "project/logs",)
    assert load_settings("project/my.toml", paths=["logs"]).paths == (tmp_path / "logs",)


def test_a_dsp_comes_before_a_configs_paths():
    assert load_settings(paths=["old.csv"]).files
    assert not load_settings(paths=["old.csv"], dsp={"url": "https://dsp.example.com"}).files


def test_lists_and_true_rates_are_read_as_typed():
    settings = load_settings(ignore="a, b", true_rate="BEST=0.01, TEST=0.005")
    assert (settings.ignore, settings.true_rate) == (("a", "b"), {"BEST": 0.01, "TEST": 0.005})
    assert load_settings(true_rate="0.02").true_rate == 0.02


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"tagret": "y"}, "no setting `tagret`"),
        ({"true_rate": "5"}, "true_rate"),
        ({"workers": 0}, "workers"),
        ({"horizon": "a week"}, "not a duration"),
        ({"preset": "paper", "budget": "5m"}, "takes no budget"),
        ({"config": "absent.toml"}, "absent.toml does not exist"),
    ],
)
def test_a_bad_setting_is_named(flags, message):
    with pytest.raises(InputError, match=message):
        load_settings(**flags)


@pytest.mark.parametrize("text", ["xgboost(rounds=50", "xgboost(rounds=50}", "xgboost(rounds)"])
def test_parameters_that_are_cut_short_are_refused(text):
    with pytest.raises(InputError, match="Cannot read the parameters"):
        Part.parse(text)


@pytest.mark.parametrize("shared", [False, True])
def test_a_home_that_already_exists_keeps_its_state_from_other_users(home, shared):
    home.mkdir()
    home.chmod(0o755)
    if shared:
        (home / "notes.txt").touch()
    load_settings().state.dataset("clicks", "cache")
    assert [folder.stat().st_mode & 0o777 for folder in (home, home / "datasets")] == [
        0o755 if shared else 0o700,
        0o700,
    ]
