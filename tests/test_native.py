"""Native loops compute what their Python says, and refuse what would reach outside an array."""

import numpy as np
import pytest

from tt_opt.native import Longs, Units, native


def _clamped(value: int) -> int:
    if value > 100:
        return 100
    return max(value, 3)


@native
def gather(values: Units, places: Longs, offset: int) -> int:
    total = 0
    for index in range(len(places)):
        total += _clamped(values[places[index] + offset])
    return total


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_elements_of_each_size(dtype):
    assert gather(np.array([9, 1, 50, 200], dtype), np.array([0, 1, 2, 1]), 1) == 3 + 50 + 100 + 50


@pytest.mark.parametrize("places", [np.array([4]), np.array([-1]), np.zeros(2, "i4"), np.zeros(4, "i8")[::2], None])
def test_a_wrong_argument_raises(places):
    with pytest.raises(IndexError):
        gather(np.zeros(4, "u1"), places, 0)
