"""The compiled matrix product against NumPy's."""

import numpy as np
import pytest

from sktemporalnoise.nn._product import add_product


@pytest.mark.parametrize("n_terms", [1, 5, 300])
@pytest.mark.parametrize("is_broadcast", [False, True])
def test_every_tile_equals_numpy_and_writes_only_its_own_cells(n_terms, is_broadcast):
    rng = np.random.default_rng(0)
    left = rng.standard_normal((n_terms, 10), np.float32).T
    right = rng.standard_normal((n_terms, 100), np.float32)
    addend = rng.standard_normal((1 if is_broadcast else 10, 100), np.float32)
    product = addend + left.astype(float) @ right
    for n_rows in range(10):
        for n_columns in range(100):
            out, expected = np.zeros((10, 100), np.float32), np.zeros((10, 100))
            add_product(addend, left, right, out[:n_rows, :n_columns])
            expected[:n_rows, :n_columns] = product[:n_rows, :n_columns]
            assert np.abs(out - expected).max() < 1e-4
