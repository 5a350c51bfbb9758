"""The picture of an output's wrong elements."""

from xml.etree import ElementTree

import numpy as np
import pytest

from kernels.check.picture import picture_of


def paths(wrong):
    svg = ElementTree.fromstring(picture_of("y<&\0", wrong))
    return {each.get("fill"): each.get("d") for each in svg.iter("{http://www.w3.org/2000/svg}path")}


def test_a_wrong_tail_of_each_row_is_drawn_where_it_lies():
    wrong = np.zeros((2, 1, 18), bool)
    wrong[..., 16:] = True
    assert paths(wrong)["#c21f2b"] == "M16 0h2v1h-2zM16 1h2v1h-2z"


@pytest.mark.parametrize("shape", [(), (1,), (7, 1), (100_003,), (3, 500, 1001)])
def test_one_wrong_element_shows_in_an_output_of_any_shape(shape):
    wrong = np.zeros(shape, bool)
    wrong.flat[-1] = True
    (marked,) = [path for colour, path in paths(wrong).items() if colour != "#dde3ea"]
    assert marked.count("M") == 1
    assert marked.endswith("h1v1h-1z")
