"""Attribute warnings to the user's own code."""

import warnings
from pathlib import Path

import sklearn

_LIBRARY_DIRECTORIES = (f"{Path(__file__).parents[1]}/", f"{Path(sklearn.__file__).parent}/")


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first frame outside this package and scikit-learn."""
    warnings.warn(message, category, stacklevel=2, skip_file_prefixes=_LIBRARY_DIRECTORIES)
