"""Windows cover the steps once, within their sequences."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sktemporalnoise._data._windows import Windows

lengths = st.lists(st.integers(0, 40), min_size=1, max_size=6).filter(any)
quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def assert_within_sequences(windows, offsets, size):
    sequence = np.searchsorted(offsets, windows.starts, side="right")
    assert (windows.starts + windows.lengths <= offsets[sequence]).all()
    assert windows.lengths.min() >= 1
    assert windows.lengths.max() <= size


@quick
@given(lengths, st.integers(1, 20))
def test_cut_and_cropped_windows_tile_the_steps(lengths, size):
    offsets = np.cumsum([0, *lengths])
    windows = Windows.from_offsets(offsets, size)
    for tiling in (windows, windows.cut_at_random(np.random.default_rng(0))):
        assert_within_sequences(tiling, offsets, size)
        assert sorted(tiling.get_steps()) == list(range(offsets[-1]))


@quick
@given(lengths, st.integers(1, 20), st.booleans())
def test_sliding_windows_give_each_step_context(lengths, size, look_ahead):
    offsets = np.cumsum([0, *lengths])
    windows, kept = Windows.from_sliding(offsets, size, look_ahead)
    assert_within_sequences(windows, offsets, size)
    assert kept.get_steps().tolist() == list(range(offsets[-1]))
    assert (kept.starts + kept.lengths <= windows.starts + windows.lengths).all()
    context = (kept.starts - windows.starts)[~np.isin(kept.starts, offsets)]
    assert (context >= size // (4 if look_ahead else 2)).all()
