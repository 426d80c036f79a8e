import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fieldtest_core.arrays import GrowingArray

pieces = st.tuples(st.sampled_from([1, 1000, 2**40]), st.lists(st.integers(-100, 100), max_size=9))


@given(st.lists(pieces, min_size=1, max_size=8), st.integers(0, 30))
def test_a_growing_array_is_its_pieces_joined_in_their_widest_type(pieces, expected):
    arrays = [np.array([times * value for value in own], np.min_scalar_type(-101 * times)) for times, own in pieces]
    growing = GrowingArray(expected)
    for array in arrays:
        growing.add(array)
    np.testing.assert_array_equal(growing.joined(), np.concatenate(arrays), strict=True)
