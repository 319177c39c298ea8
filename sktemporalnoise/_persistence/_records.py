"""Convert this package's objects to records, which skops can write, and back."""

import copy
import inspect
import sys
from functools import cached_property
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator

from .._utils._private import CALLBACK_ATTRIBUTES
from ._migrations import MIGRATIONS, State
from ._schemas import FORMAT_VERSION, SCHEMAS, Schema
from ._sklearn import get_parameter_defaults, is_fitted_state, migrate_sklearn_state
from ._values import DECODERS, encode_value
lazy from ..nn._build import NetSettings
lazy from ..nn._state import get_net_state, restore_net

# Marks the field of an attribute that no schema lists, such as one that a user has set.
EXTRA_PREFIX = "extra:"
# The name of a record that exists only during `load`: see `_skops.load_skops`.
SKLEARN_RECORD = "scikit-learn state"

# The libraries whose objects are passed to skops, which then applies its allow-list.
_LIBRARIES = {
    "_loss",
    "builtins",
    "collections",
    "datetime",
    "numpy",
    "scipy",
    "sklearn",
    "zoneinfo",
}
_RECORD_NAMES = {schema.location.partition(":")[2]: name for name, schema in SCHEMAS.items()}


class Record:
    """An object's format version, record name and fields.

    skops writes a record as a call of this class, and that call returns the decoded object.
    """

    __module__ = "sktemporalnoise._persistence"  # The only module of this package named in a file.
    arguments: tuple[int, str, State]

    def __new__(cls, version: int, name: str, state: State) -> Any:
        for old_version in range(version, FORMAT_VERSION):
            name, state = MIGRATIONS[old_version](name, state)
        if name == SKLEARN_RECORD:
            return migrate_sklearn_state(**state)
        if name in DECODERS:
            return DECODERS[name](**state)
        if name not in SCHEMAS:
            raise ValueError(f"The record name {name!r} is not on the allow-list.")
        return _decode_instance(SCHEMAS[name], state, is_outdated=version < FORMAT_VERSION)

    def __reduce__(self) -> tuple[type, tuple[int, str, State]]:
        return Record, self.arguments


def create_record(name: str, state: State) -> Record:
    """Return a record of the current format, without decoding it."""
    record = object.__new__(Record)
    record.arguments = (FORMAT_VERSION, name, state)
    return record


def _decode_instance(schema: Schema, state: State, *, is_outdated: bool) -> object:
    cls = schema.import_class()
    instance: object = object.__new__(cls)
    attributes = vars(instance)
    if is_outdated:
        is_unfitted = isinstance(instance, BaseEstimator) and not is_fitted_state(state)
        defaults = {
            field: copy.deepcopy(value)
            for field, value in schema.defaults.items()
            if not is_unfitted or field in inspect.signature(cls).parameters
        }
        state = defaults | state
    attributes.update(get_parameter_defaults(cls))
    for field, value in state.items():
        if attribute := schema.attributes.get(field, field.removeprefix(EXTRA_PREFIX)):
            attributes[attribute] = value
    if "net_" in attributes:
        attributes["net_"] = restore_net(cast(NetSettings, instance), attributes["net_"])
    return instance


class RecordEncoder:
    """Copy an object graph, with records in place of the objects that skops can't write.

    Arrays are shared with the original, and objects that are referenced twice remain shared.
    """

    def __init__(self) -> None:
        # By id: the original, which prevents reuse of the id, and its copy. None while in progress.
        self._memo: dict[int, tuple[object, object] | None] = {}

    def encode_object(self, value: object, path: str) -> object:
        """Return the object to write for `value`. `path` locates it in error messages."""
        if id(value) not in self._memo:
            self._memo[id(value)] = None
            self._memo[id(value)] = value, self._encode_uncached(value, path)
        if (entry := self._memo[id(value)]) is None:
            raise ValueError(f"Can't save {path}: it is a circular reference.")
        return entry[1]

    def _encode_uncached(self, value: object, path: str) -> object:
        if encoded := encode_value(value):
            name, state = encoded
            return create_record(name, {key: self.encode_object(state[key], path) for key in state})

        is_named = callable(value) and hasattr(value, "__name__")  # A function or a class.
        definition = value if is_named else type(value)
        name = getattr(definition, "__name__", "")
        module = getattr(definition, "__module__", None) or ""
        library = module.partition(".")[0]
        if library == "sktemporalnoise" and name in _RECORD_NAMES:
            schema = SCHEMAS[_RECORD_NAMES[name]]
            if type(value) is schema.import_class():
                fields = {attribute: field for field, attribute in schema.attributes.items()}
                state = self._encode_attributes(value, path)
                state = {fields.get(key, EXTRA_PREFIX + key): state[key] for key in state}
                return create_record(_RECORD_NAMES[name], state)
        # A wrapper or a bound method can't be imported by its module and name.
        is_importable = not is_named or getattr(sys.modules.get(module), name, None) is value
        if library not in _LIBRARIES or not is_importable:
            raise ValueError(
                f"Can't save {path}: a model file holds no code, and {name} is not on its "
                "allow-list. If prediction does not need it, as with callbacks, set it to None "
                "first. Otherwise use pickle or joblib, which work within one version."
            )

        if isinstance(value, list | tuple | set):
            items = [
                self.encode_object(item, f"{path}[{index}]") for index, item in enumerate(value)
            ]
            return getattr(value, "_make", type(value))(items)
        if isinstance(value, dict):
            mapping = copy.copy(value)
            mapping.update(
                {key: self.encode_object(value[key], f"{path}[{key!r}]") for key in value}
            )
            return mapping
        if isinstance(value, np.memmap):
            return np.asarray(value)
        if library == "sklearn" and not is_named and hasattr(value, "__dict__"):
            instance = copy.copy(value)
            instance.__dict__ = self._encode_attributes(value, path)
            return instance
        return value

    def _encode_attributes(self, instance: object, path: str) -> State:
        cls, state = type(instance), {}
        for key, value in vars(instance).items():
            if key in CALLBACK_ATTRIBUTES or isinstance(getattr(cls, key, None), cached_property):
                continue
            if key == "net_":
                value = get_net_state(value)
            elif key == "owner" and cls.__name__.endswith("MetadataRequest"):
                # A circular reference to the estimator, used only for its name in error messages.
                value = value if isinstance(value, str) else type(value).__name__
            state[key] = self.encode_object(value, f"{path}.{key}")
        return state
