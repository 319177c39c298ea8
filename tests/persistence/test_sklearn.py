"""Estimators that were saved under scikit-learn 1.9 keep their behaviour."""

import os
import runpy
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.preprocessing import QuantileTransformer

from sktemporalnoise import load, save

generator = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).with_name("make_sklearn_fixtures.py")))
)
DIRECTORY = Path(os.environ.get("SKTEMPORALNOISE_SKLEARN_FIXTURES", generator.FIXTURE_DIRECTORY))
INPUTS = generator.make_inputs()
OUTPUTS = dict(np.load(DIRECTORY / "outputs.npz"))
NAMES = [key.removesuffix("/kind") for key in OUTPUTS if key.endswith("/kind")]
# scikit-learn 1.10 fits these differently, and has no parameter that restores the old algorithm.
CHANGED_ALGORITHMS = (CalibratedClassifierCV, QuantileTransformer)

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.InconsistentVersionWarning")


@cache
def load_fixture(name):
    return load(DIRECTORY / f"{name}.model")


def get_inputs(name):
    return INPUTS[OUTPUTS[f"{name}/kind"].item()]


def assert_saved_outputs(estimator, name, tolerance):
    outputs = generator.compute_outputs(estimator, get_inputs(name))
    keys = {key.partition("/")[2] for key in OUTPUTS if key.startswith(f"{name}/")}
    assert outputs.keys() == keys - {"kind"}
    for key, values in outputs.items():
        assert_allclose(values, OUTPUTS[f"{name}/{key}"], tolerance, tolerance, err_msg=key)


@pytest.mark.parametrize("name", NAMES)
def test_loaded_estimator_gives_the_saved_outputs(name):
    estimator = load_fixture(name)
    assert type(estimator).__name__ in repr(estimator)
    assert_saved_outputs(estimator, name, tolerance=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_refit_gives_the_saved_outputs_and_no_new_attribute(name):
    estimator = load_fixture(name)
    refitted = generator.fit_clone(estimator, get_inputs(name))
    assert vars(refitted).keys() - vars(estimator).keys() == set()
    if not isinstance(estimator, CHANGED_ALGORITHMS):
        assert_saved_outputs(refitted, name, tolerance=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_migrated_estimator_can_be_saved_again(name, tmp_path):
    save(load_fixture(name), tmp_path / "model")
    assert_saved_outputs(load(tmp_path / "model"), name, tolerance=1e-9)


def test_file_from_an_untested_version_warns(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.8.0")
        save(QuantileTransformer(), tmp_path / "model")
    with pytest.warns(InconsistentVersionWarning, match="1.8.0"):
        load(tmp_path / "model")
