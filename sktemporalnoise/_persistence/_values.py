"""Records for the values of other libraries that skops can't write, or would alter.

The record names and their fields are part of the file format.
"""

import sys
from collections.abc import Callable
from functools import partial
from inspect import isfunction

import numpy as np
from scipy import stats
from scipy.interpolate import BSpline
lazy import pandas as pd
lazy import torch

from ._migrations import State
lazy from .. import metrics

# skops takes time quadratic in the number of arrays, so longer lists are stored as one array.
_MAX_SEPARATE_ARRAYS = 100
# The functions of this package that a saved scorer may wrap.
_METRICS = ("event_f1_score", "event_precision_score", "event_recall_score", "segmental_edit_score")


def encode_value(value: object) -> tuple[str, State] | None:
    """Return the key in `DECODERS` and the arguments that rebuild `value`, if it needs a record."""
    if type(value) is dict and not all(type(key) is str for key in value):
        return "dict", {"items": list(value.items())}
    if isinstance(value, range | slice):
        return type(value).__name__, {"bounds": [value.start, value.stop, value.step]}
    if type(value) is partial:
        return "partial", {"function": value.func, "args": value.args, "kwargs": value.keywords}
    if type(value) is np.ndarray and value.dtype.hasobject:
        return _encode_object_array(value)
    if type(value) is list and len(value) > _MAX_SEPARATE_ARRAYS and _can_concatenate(value):
        stops = np.cumsum([len(array) for array in value])
        return "array list", {"values": np.concatenate(value), "stops": stops}
    if type(value) is np.ma.MaskedArray:
        return "masked array", {"data": value.data, "mask": np.ma.getmaskarray(value)}
    if type(value) is BSpline:
        fields = ("t", "c", "k", "extrapolate", "axis")
        return "spline", {field: getattr(value, field) for field in fields}
    if isinstance(value, stats.distributions.rv_frozen):
        name = value.dist.name
        if type(value.dist) is type(getattr(stats, name, None)):
            return "distribution", {"name": name, "args": value.args, "kwargs": value.kwds}
    if isfunction(value) and value.__name__ in _METRICS and value is _get_metric(value.__name__):
        return "metric", {"name": value.__name__}
    # A library that has not been imported has no instances.
    if "torch" in sys.modules and isinstance(value, torch.device):
        return "torch.device", {"name": str(value)}
    return _encode_pandas_value(value) if "pandas" in sys.modules else None


def _can_concatenate(items: list[np.ndarray]) -> bool:
    if not all(type(item) is np.ndarray and item.ndim > 0 for item in items):
        return False
    return len({(item.dtype, item.shape[1:]) for item in items}) == 1


def _encode_object_array(array: np.ndarray) -> tuple[str, State]:
    if array.dtype.names:
        columns = {name: array[name] for name in array.dtype.names}
        return "structured array", {"columns": columns, "shape": array.shape}
    # skops writes a JSON node for each item, so repeated labels and ids are stored once.
    items = list(array.flat)
    keys = [(item,) if type(item) in (str, int) else id(item) for item in items]
    distinct = dict(zip(keys, items, strict=True))
    if len(distinct) == len(items):
        return "object array", {"items": items, "shape": array.shape}
    codes = {key: code for code, key in enumerate(distinct)}
    indices = np.reshape([codes[key] for key in keys], array.shape)
    return "categorical array", {"items": list(distinct.values()), "indices": indices}


def _encode_pandas_value(value: object) -> tuple[str, State] | None:
    if value is pd.NA:
        return "pandas.NA", {}
    if value is pd.NaT:
        return "pandas.NaT", {}
    if isinstance(value, pd.Timedelta):
        return "pandas.Timedelta", {"value": value.to_timedelta64()}
    if isinstance(value, pd.Timestamp):
        return "pandas.Timestamp", {"value": value.to_datetime64(), "zone": value.tz}
    if isinstance(value, pd.DatetimeIndex) and value.tz is not None:
        utc = value.tz_convert(None).to_numpy()
        return "zoned times", {"utc": utc, "zone": value.tz, "name": value.name}
    if type(value) in (pd.Index, pd.RangeIndex, pd.DatetimeIndex, pd.TimedeltaIndex):
        index = pd.Index(value)
        return "pandas.Index", {"values": index.to_numpy(), "name": index.name}
    return None


def _get_metric(name: str) -> object:
    if name not in _METRICS:
        raise ValueError(f"sktemporalnoise.metrics.{name} is not on the allow-list.")
    return getattr(metrics, name)


def _decode_object_array(items: list[object], shape: tuple[int, ...] = (-1,)) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _decode_structured_array(columns: dict[str, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    dtype = [(name, column.dtype, column.shape[len(shape) :]) for name, column in columns.items()]
    array = np.empty(shape, dtype)
    for name, column in columns.items():
        array[name] = column
    return array


def _decode_distribution(name: str, args: tuple[float, ...], kwargs: State) -> object:
    family = getattr(stats, name, None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"scipy.stats.{name} is not on the allow-list.")
    return family(*args, **kwargs)


DECODERS: dict[str, Callable[..., object]] = {
    "dict": lambda items: dict(items),
    "range": lambda bounds: range(*bounds),
    "slice": lambda bounds: slice(*bounds),
    "partial": lambda function, args, kwargs: partial(function, *args, **kwargs),
    "object array": _decode_object_array,
    "categorical array": lambda items, indices: _decode_object_array(items)[indices],
    "structured array": _decode_structured_array,
    "array list": lambda values, stops: np.split(values, stops[:-1]),
    "masked array": lambda data, mask: np.ma.MaskedArray(data, mask),
    "spline": BSpline.construct_fast,
    "distribution": _decode_distribution,
    "metric": _get_metric,
    "torch.device": lambda name: torch.device(name),
    "pandas.NA": lambda: pd.NA,
    "pandas.NaT": lambda: pd.NaT,
    "pandas.Timedelta": lambda value: pd.Timedelta(value),
    "pandas.Timestamp": lambda value, zone: pd.Timestamp(value, tz="UTC").tz_convert(zone),
    "pandas.Index": lambda values, name: pd.Index(values, name=name),
    "zoned times": lambda utc, zone, name: pd.DatetimeIndex(utc, tz="UTC", name=name).tz_convert(
        zone
    ),
}
