import pytest

from cvrflow.components.model.recipe import Part


@pytest.mark.parametrize("value", [True, 3, 1e-7, 'a "b"', [64, 32], ["a", False], {"a": {"b": "c"}}])
def test_a_part_is_read_back_from_its_own_text(value):
    part = Part("forest", {"option": value, "trees": 5})
    assert Part.parse(str(part)) == part
