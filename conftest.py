"""Fixtures and settings shared by the tests and the doctests."""

import os
from pathlib import Path

import pytest

# Read when scipy and matplotlib are imported. The first enables check_estimator's array API check.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MPLBACKEND"] = "Agg"
# Idle threads spin by default, and then parallel tests slow each other twentyfold.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real data sets, which is not part of the repository."""
    default = Path(__file__).parent.parent / "shared" / "data"
    directory = Path(os.environ.get("SKTEMPORALNOISE_DATA", default))
    if not directory.is_dir():
        pytest.skip("Set SKTEMPORALNOISE_DATA to the directory of real data sets.")
    return directory
