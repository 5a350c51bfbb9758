import pytest
from chains import formula


@pytest.mark.parametrize(("name", "text"), [("add_abs", "abs(a + b)"), ("max_neg", "neg(max(a, b))")])
def test_steps_nest_from_the_inside_out(name, text):
    assert formula(name) == text
