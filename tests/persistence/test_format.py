"""Every saved class matches its schema and round-trips, and the files of every format open."""

import ast
import dataclasses
import inspect
import json
import pickle
import pkgutil
import runpy
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch  # noqa: F401  Its first import inspects the stack, which warns under runpy.
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone

import sktemporalnoise
from sktemporalnoise import load, save
from sktemporalnoise._persistence import Record, _records
from sktemporalnoise._persistence._migrations import MIGRATIONS
from sktemporalnoise._persistence._records import EXTRA_PREFIX, RecordEncoder
from sktemporalnoise._persistence._schemas import FORMAT_VERSION, SCHEMAS, Schema

generator = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("make_fixtures.py"))))
DATA = generator.make_data()
FIXTURES = sorted(generator.FIXTURE_DIRECTORY.glob("v*/*.model"))
TABLE = "SCHEMAS in sktemporalnoise/_persistence/_schemas.py"
parametrize_fixtures = pytest.mark.parametrize(
    "path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.stem}"
)


@cache
def get_fitted(name):
    return generator.fit_model(name, DATA)


def iter_records(value):
    """Yield the name and fields of each record in an encoded object."""
    if isinstance(value, Record):
        _, name, value = value.arguments
        yield name, value
    if isinstance(value, list | tuple):
        for item in value:
            yield from iter_records(item)
    elif isinstance(value, dict):
        yield from iter_records(list(value.values()))
    elif hasattr(value, "__dict__") and not isinstance(value, type):
        yield from iter_records(vars(value))


def collect_fields(*models):
    """Return the fields that the models would be saved with, by record name."""
    fields = {}
    for name, state in iter_records(RecordEncoder().encode_object(models, "models")):
        if name in SCHEMAS:
            fields.setdefault(name, set()).update(state)
    return fields


@cache
def collect_all_fields():
    """Return the fields of all new fits, and of the classes that only migrations create."""
    migrated = [
        load(generator.FIXTURE_DIRECTORY / f"{name}.model")
        for name in ["v1/gru", "sklearn_1_9/calibrated_sigmoid", "sklearn_1_9/logistic_random"]
    ]
    return collect_fields(*migrated) | collect_fields(*map(get_fitted, generator.MODELS))


def find_declared_attributes(cls):
    """Return the dataclass fields, and the attributes of `self` that any method assigns."""
    names = (
        {field.name for field in dataclasses.fields(cls)}
        if dataclasses.is_dataclass(cls)
        else set()
    )
    for base in cls.__mro__:
        if base.__module__.startswith("sktemporalnoise"):
            names |= {
                node.attr
                for node in ast.walk(ast.parse(inspect.getsource(base)))
                if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
                if ast.unparse(node.value) == "self"
            }
    return names


def assert_same_outputs(model, other, kind):
    expected = generator.compute_outputs(model, DATA, kind)
    assert expected
    np.testing.assert_equal(generator.compute_outputs(other, DATA, kind), expected)


@pytest.mark.parametrize("name", SCHEMAS)
def test_schema_lists_exactly_the_attributes_of_its_class(name):
    schema = SCHEMAS[name]
    cls, fields = schema.import_class(), collect_all_fields().get(name, set())
    assert fields or not find_declared_attributes(cls), (
        f"No model contains a {name}. Add one to MODELS in tests/persistence/make_fixtures.py."
    )
    actual = find_declared_attributes(cls) | {
        schema.attributes.get(field, field.removeprefix(EXTRA_PREFIX)) for field in fields
    }
    listed = set(schema.attributes.values()) - {""}
    assert not actual - listed, (
        f"Add {sorted(actual - listed)} to the fields of {name!r} in {TABLE}. For a renamed "
        "attribute, keep the field name and write field=attribute."
    )
    unused = listed - actual - set(Schema("", "").attributes.values())
    assert not unused, (
        f"{name} has no attributes {sorted(unused)}. In {TABLE}, write field=attribute for a "
        "renamed attribute, and field= for a removed one."
    )
    assert schema.defaults.keys() <= schema.attributes.keys()


def test_every_public_estimator_has_a_schema():
    names = [item.name for item in pkgutil.iter_modules(sktemporalnoise.__path__)]
    modules = [import_module(f"sktemporalnoise.{name}") for name in names if name[0] != "_"]
    public = [
        getattr(module, name) for module in [sktemporalnoise, *modules] for name in module.__all__
    ]
    estimators = {
        item for item in public if isinstance(item, type) and issubclass(item, BaseEstimator)
    }
    assert sktemporalnoise.TenorClassifier in estimators
    missing = estimators - {schema.import_class() for schema in SCHEMAS.values()}
    assert not missing, f"Add {sorted(cls.__name__ for cls in missing)} to {TABLE}."


@pytest.mark.parametrize("name", generator.MODELS)
def test_loaded_model_gives_identical_outputs(name, tmp_path):
    model, kind = get_fitted(name), generator.MODELS[name][1]
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(model)
    assert collect_fields(loaded) == collect_fields(model)
    assert_same_outputs(model, loaded, kind)
    assert_same_outputs(model, pickle.loads(pickle.dumps(loaded)), kind)


@pytest.mark.parametrize("name", ["gru", "long_format", "search"])
def test_unfitted_model_loads_and_fits_identically(name, tmp_path):
    model, kind = generator.MODELS[name]
    save(model, tmp_path / "model")
    X, y, keywords = generator.arrange_inputs(DATA, kind)
    refitted = clone(load(tmp_path / "model")).fit(X, y, **keywords)
    assert_same_outputs(get_fitted(name), refitted, kind)


def test_loaded_net_keeps_its_history(tmp_path):
    save(get_fitted("tenor"), tmp_path / "model")
    loaded, net = load(tmp_path / "model").net_, get_fitted("tenor").net_
    assert loaded.history[:, "train_loss"] == net.history[:, "train_loss"]
    assert json.dumps(loaded.history) == json.dumps(net.history)


def test_loaded_model_continues_partial_fit_identically(tmp_path):
    X, y, _ = generator.arrange_inputs(DATA, "rows")
    model = generator.fit_model("rslvq", DATA)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_same_outputs(model.partial_fit(X, y), loaded.partial_fit(X, y), "rows")


@parametrize_fixtures
@pytest.mark.filterwarnings("error::sklearn.exceptions.InconsistentVersionWarning")
def test_fixture_gives_the_saved_outputs(path):
    expected = dict(np.load(path.with_suffix(".npz")))
    data = {key: expected.pop(key) for key in ("X", "y", "times")}
    outputs = generator.compute_outputs(load(path), data, expected.pop("kind").item())
    assert expected
    for key, values in expected.items():
        if values.dtype.kind == "f":  # The last digits depend on the processor.
            assert_allclose(outputs[key], values, rtol=1e-4, atol=1e-5, err_msg=key)
        else:
            assert_array_equal(outputs[key], values, err_msg=key)


@parametrize_fixtures
def test_fixture_has_the_fields_of_a_refit(path, monkeypatch):
    # Without this fallback, a new parameter needs an explicit default in its schema.
    monkeypatch.setattr(_records, "get_parameter_defaults", lambda cls: {})
    loaded = load(path)
    fields, expected = collect_fields(loaded), collect_fields(get_fitted(path.stem))
    for name in fields.keys() & expected.keys():
        assert fields[name] == expected[name], (
            f"{name} differs from a new fit in {sorted(fields[name] ^ expected[name])}. "
            f"In {TABLE}, give an added field a default, and write field= for a removed one."
        )
    if isinstance(loaded, BaseEstimator):
        assert type(loaded).__name__ in repr(loaded)
        X, y, keywords = generator.arrange_inputs(DATA, generator.MODELS[path.stem][1])
        assert vars(clone(loaded).fit(X, y, **keywords)).keys() == vars(loaded).keys()


def test_every_format_has_fixtures_and_a_migration():
    assert set(MIGRATIONS) == set(range(1, FORMAT_VERSION))
    versions = {int(path.parent.name.removeprefix("v")) for path in FIXTURES}
    assert versions >= set(MIGRATIONS)
    current = {path.stem for path in FIXTURES if path.parent.name == f"v{FORMAT_VERSION}"}
    assert current == set(generator.MODELS), "Run python tests/persistence/make_fixtures.py."


def test_renaming_an_attribute_leaves_the_format_unchanged(monkeypatch, tmp_path):
    model = get_fitted("linear")
    save(model, tmp_path / "model")
    schema = SCHEMAS["ReinforcedLinearRegression"]
    renamed = Schema(schema.location, schema.fields.replace("coef_", "coef_=_slopes"))
    fields = collect_fields(model)
    monkeypatch.setitem(SCHEMAS, "ReinforcedLinearRegression", renamed)
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded._slopes, model.coef_)
    assert collect_fields(loaded) == fields


@pytest.mark.parametrize("is_fitted", [False, True])
def test_older_file_gets_migrations_and_defaults(is_fitted, monkeypatch, tmp_path):
    model = get_fitted("linear") if is_fitted else clone(get_fitted("linear"))
    save(model, tmp_path / "model")
    migrations = {
        FORMAT_VERSION: lambda name, state: ("Renamed", state),
        FORMAT_VERSION + 1: lambda name, state: ({"Renamed": "Next"}[name], state),
    }
    defaults = {"n_components": 7, "mean_": 0.5}
    schema = Schema("reinforcement:ReinforcedPCA", "n_components mean_ fit_intercept=", defaults)
    monkeypatch.setattr(_records, "FORMAT_VERSION", FORMAT_VERSION + 2)
    monkeypatch.setattr(_records, "MIGRATIONS", migrations)
    monkeypatch.setitem(SCHEMAS, "Next", schema)
    loaded = load(tmp_path / "model")
    assert loaded.n_components == 7
    assert hasattr(loaded, "mean_") == is_fitted
    assert not hasattr(loaded, "fit_intercept")


def test_attribute_set_by_a_user_is_kept_even_if_a_field_has_its_name(tmp_path):
    model = generator.fit_model("wavelets", DATA)
    model.fitted_on_sequences = "note"
    save(model, tmp_path / "model")
    np.testing.assert_equal(vars(load(tmp_path / "model")), vars(model))
