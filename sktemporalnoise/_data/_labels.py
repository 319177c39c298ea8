"""Encode labels of any type as class indices, and recognise the missing and ambiguous ones."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import islice, repeat
from numbers import Real

import numpy as np

from .._utils import warn_caller
from ._arrays import find_missing, is_missing

MISSING = -1
MAX_CLASSES = 256
_CHUNK_STEPS = 2**20
# Integer labels below this bound index a lookup table, which is faster than a search.
_LOOKUP_SIZE = 2**12
# What NaN and pd.NA become in an array of strings.
_MISSING_STRINGS = ("", "nan", "<NA>")
# Common spellings of a missing value that could also name a class, in lower case.
_AMBIGUOUS_STRINGS = {"", "-", "--", "?", "-1", "#n/a", "<na>", "n/a", "na", "nan", "none", "null"}
_AMBIGUOUS_NUMBERS = {-9999, -999, -100, -99, -9, -1, 99, 255, 999, 9999}


class AmbiguousLabelWarning(UserWarning):
    """Some classes may be misspellings of each other, or markers of missing labels."""


def encode_labels(
    values: np.ndarray, missing_label: object = None, classes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, sorted unless given, and each label's index in them or `MISSING`.

    NaN, None, `pd.NA`, masked entries and `missing_label` are missing, and so are the strings "",
    "nan" and "<NA>".
    """
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: y has dtype {values.dtype}.")
    masked, values = np.ma.getmaskarray(values), np.asarray(values)
    distinct = _find_distinct(values[~masked] if masked.any() else values)
    found = (label for label in distinct if not _is_missing_label(label, missing_label))
    present = list(islice(found, 10 * MAX_CLASSES))  # Enough to tell why they are too many.
    _check_discrete(present)
    if classes is None:
        textual = bool(present) and isinstance(present[0], str | bytes)
        keep_dtype = values.dtype != object or textual
        classes = np.sort(np.array(present, dtype=values.dtype if keep_dtype else None))
    index_of = {label: index for index, label in enumerate(classes)}
    if unknown := [label for label in present if label not in index_of]:
        raise ValueError(
            f"y has labels {np.array(unknown[:5]).tolist()} that are not among the classes "
            f"{classes.tolist()}."
        )
    labels = _look_up_indices(values, {label: index_of[label] for label in present})
    labels[masked] = MISSING
    return classes, labels


def find_labelled(values: np.ndarray, missing_label: object) -> np.ndarray:
    """Return the mask of the entries to which `encode_labels` would give a class."""
    if values.dtype.kind not in "biuf":
        return np.asarray(encode_labels(values, missing_label)[1] != MISSING)
    missing = find_missing(values)
    if isinstance(missing_label, Real):
        missing |= np.asarray(values) == missing_label
    return ~missing


def _look_up_indices(values: np.ndarray, index_of: dict[Hashable, int]) -> np.ndarray:
    if values.dtype == object:
        return np.fromiter(map(index_of.get, values, repeat(MISSING)), np.int16, len(values))
    known = np.array(list(index_of), dtype=values.dtype)
    indices = np.array(list(index_of.values()))
    if _fits_lookup_table(values):
        table = np.full(_LOOKUP_SIZE, MISSING, dtype=np.int16)
        table[known] = indices
        return np.asarray(table[values])
    labels = np.full(len(values), MISSING, dtype=np.int16)
    for start in range(0, len(values) if index_of else 0, _CHUNK_STEPS):
        chunk = slice(start, start + _CHUNK_STEPS)
        nearest = np.searchsorted(known, values[chunk]).clip(max=len(known) - 1)
        labels[chunk] = np.where(known[nearest] == values[chunk], indices[nearest], MISSING)
    return labels


def _find_distinct(values: np.ndarray) -> Iterable[Hashable]:
    if values.dtype == object:
        return set(values.tolist())
    if not _fits_lookup_table(values):
        return np.unique(values)
    seen = np.zeros(_LOOKUP_SIZE, dtype=bool)
    seen[values] = True
    return np.flatnonzero(seen).astype(values.dtype)


def _fits_lookup_table(values: np.ndarray) -> bool:
    is_integer = values.dtype.kind in "iu" and len(values) > 0
    return is_integer and bool(0 <= values.min() <= values.max() < _LOOKUP_SIZE)


def _is_missing_label(label: object, missing_label: object) -> bool:
    if is_missing(label):
        return True
    has_marker = not is_missing(missing_label)
    if isinstance(label, str):  # An array of strings has turned any marker into a string too.
        return label in _MISSING_STRINGS or (has_marker and label == str(missing_label))
    return has_marker and bool(label == missing_label)


def _check_discrete(labels: list[Hashable]) -> None:
    numbers = [label for label in labels if isinstance(label, Real | np.bool_)]
    strings = [label for label in labels if isinstance(label, str | bytes)]
    if others := [
        label for label in labels if not isinstance(label, Real | np.bool_ | str | bytes)
    ]:
        raise ValueError(
            f"Unknown label type: y must hold integers, booleans or strings, but has {others[0]!r}."
        )
    if numbers and strings:
        raise ValueError(
            f"Unknown label type: y mixes numbers, such as {numbers[0]}, with strings, such as "
            f"{strings[0]!r}. Use one type, and None, NaN or missing_label for missing labels."
        )
    floats = np.array(numbers, dtype=float)
    if np.isinf(floats).any():
        raise ValueError("Input y contains infinity. Mark missing labels with NaN.")
    if (fractions := floats[floats != floats.round()]).size:
        raise ValueError(
            f"Unknown label type: continuous. y holds values such as {fractions[0]:g}, but needs "
            "classes. Bin the values first, for example with np.digitize."
        )
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"y has at least {len(labels)} distinct labels; the limit is {MAX_CLASSES} classes, "
            "since a noise matrix grows with their square. If they are measurements, bin them."
        )


def check_training_classes(classes: np.ndarray) -> None:
    """Require two classes, and warn of those that may not be classes of their own."""
    if len(classes) == 0:
        raise ValueError("Input y contains NaN or another missing label at every step (every row).")
    if len(classes) == 1:
        raise ValueError(
            f"At least two classes are required, but y has only one class: {classes.tolist()}."
        )
    spellings = defaultdict(list)
    for label in classes.tolist():
        text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
        spellings["".join(text.split()).casefold()].append(label)
    if variants := [labels for labels in spellings.values() if len(labels) > 1]:
        warn_caller(
            f"y has classes that differ only in case or spaces: {str(variants)[1:-1]}. They are "
            "kept apart. To merge them, normalise y: np.strings.lower(np.strings.strip(y)).",
            AmbiguousLabelWarning,
        )
    if classes.dtype.kind in "iuf":
        markers = [label for label in classes.tolist() if _is_numeric_marker(label, classes)]
    else:
        markers = [label for key in _AMBIGUOUS_STRINGS for label in spellings.get(key, [])]
    if markers:
        warn_caller(
            f"y has classes that are spelled like a missing value: {sorted(markers)}. They are "
            f"kept as classes. If they mark missing labels, set missing_label={min(markers)!r} or "
            "replace them with None; if not, rename them.",
            AmbiguousLabelWarning,
        )


def _is_numeric_marker(label: float, classes: np.ndarray) -> bool:
    """Return whether `label` is a common marker that lies apart from two or more other classes."""
    others = classes[~np.isin(classes, list(_AMBIGUOUS_NUMBERS))]
    if label not in _AMBIGUOUS_NUMBERS or len(others) < 2:
        return False
    return bool(others.min() >= 0 if label < 0 else others.max() < label / 2)


def check_comparable(classes: np.ndarray, fitted_classes: np.ndarray) -> None:
    """Refuse to score against no labels, or against labels of another type."""
    if len(classes) == 0:
        raise ValueError("y has no labels to score against: all are missing.")
    if isinstance(classes[0], str) != isinstance(fitted_classes[0], str):
        raise ValueError(
            f"y has labels such as {classes.tolist()[0]!r}, but the classes seen in fit are "
            f"{fitted_classes.tolist()}."
        )
