import re
from pathlib import Path

from cvrflow.api.validation import validate
from tests.synthetic import click_log

DOCS = Path(__file__).parents[3] / "docs"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)[1]


def test_the_example_log_needs_no_option(snapshot_of):
    schema = snapshot_of(example("your-own-log.md", "csv")).schema
    assert (schema.id, schema.sale_time, schema.features) == ("click_id", "sale_time", ("country", "site", "bid"))


def test_the_example_settings_apply():
    Path("cvrflow.toml").write_text(example("validation.md", "toml"))
    result = validate(click_log(2000, traffic=("BEST", "TEST")))
    assert result.success
    assert [check.status for check in result.checks[-2:]] == ["passed", "warning"]
