"""A model file: a skops archive, with one more member that states the format version."""

import json
import os
import shutil
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO
from zipfile import ZipFile

from .. import __version__
from .._utils import Interval, validate_params
from ._records import RecordEncoder
from ._schemas import FORMAT_VERSION
from ._skops import UnsupportedContentError, dump_skops, load_skops, read_member

_HEADER_MEMBER = "sktemporalnoise.json"
# Loading needs about three times the unpacked size in memory, which a laptop has at this limit.
_DEFAULT_MAX_BYTES = 2 * 2**30
_CONSTRAINTS = {
    "path": [str, os.PathLike],
    "max_bytes": [Interval(Integral, 1, None, closed="left")],
}


@validate_params(_CONSTRAINTS, prefer_skip_nested_validation=True)
def save(
    estimator: object, path: str | os.PathLike[str], *, max_bytes: int = _DEFAULT_MAX_BYTES
) -> None:
    """Write a model to one file, which this and every later release can :func:`load`.

    The content is verified by loading it, and then replaces any existing file atomically. See the
    :ref:`guide <saving>`.

    Parameters
    ----------
    estimator : estimator, NoiseFunction or LabelAudit
        Any estimator of this package, fitted or not, or a Pipeline or search that combines them
        with scikit-learn's estimators.
    path : str or path-like
        The file to write. No suffix is added.
    max_bytes : int, default=2 GiB
        The limit on the unpacked size of the file. If you raise it, do so in :func:`load` too.

    Raises
    ------
    ValueError
        If the model exceeds `max_bytes`, or contains an object that is not on the allow-list, such
        as your own module or function.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sktemporalnoise import load, save
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> from sktemporalnoise.hmm import NoiseTolerantHMM
    >>> X, y = make_hmm_sequences(10, 20, random_state=0)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(NoiseTolerantHMM().fit(X, y), pathlib.Path(directory, "hmm.model"))
    ...     load(pathlib.Path(directory, "hmm.model")).predict(X).shape
    (10, 20)
    """
    name = type(estimator).__name__
    # Compared by name, so that saving does not import the audit.
    if not hasattr(estimator, "fit") and name not in ("NoiseFunction", "LabelAudit"):
        raise ValueError(
            f"The 'estimator' parameter of save must be an estimator, a NoiseFunction or a "
            f"LabelAudit. Got an instance of {name}."
        )
    records = RecordEncoder().encode_object(estimator, name)
    header = json.dumps({"format": FORMAT_VERSION, "release": __version__})
    try:
        buffer = dump_skops(records)
        with ZipFile(buffer, "a") as archive:
            archive.writestr(_HEADER_MEMBER, header)
        _read_model(buffer, max_bytes)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Can't save {name}. {error}") from error
    _write_atomically(buffer.getvalue(), Path(path).resolve())


@validate_params(_CONSTRAINTS, prefer_skip_nested_validation=True)
def load(path: str | os.PathLike[str], *, max_bytes: int = _DEFAULT_MAX_BYTES) -> Any:
    """Read a model that :func:`save` wrote, in this release or an earlier one.

    No code from the file is run, and only classes on the allow-list are instantiated. A model that
    was trained on a GPU predicts on the CPU. See the :ref:`guide <saving>`.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    max_bytes : int, default=2 GiB
        The limit on the unpacked size of the file. It is checked before anything is unpacked.

    Returns
    -------
    estimator : estimator, NoiseFunction or LabelAudit
        The saved object.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, exceeds `max_bytes`, requires a newer version
        of this package or of skops, or names an object that is not on the allow-list.
    """
    with open(path, "rb") as file:
        try:
            return _read_model(file, max_bytes)
        except ImportError:  # An optional dependency is missing.
            raise
        except UnsupportedContentError as error:
            raise ValueError(f"Can't load {path}. {error}") from None
        except Exception as error:  # Damaged archives raise exceptions of many types.
            raise ValueError(
                f"Can't load {path}. It is truncated or damaged, or sktemporalnoise.save did not "
                f"write it: {error}"
            ) from error


def _read_model(file: BinaryIO, max_bytes: int) -> object:
    with ZipFile(file) as archive:
        # `read_member` stops at the declared size, so understating it can't defeat the limit.
        unpacked_size = sum(member.file_size for member in archive.infolist())
        if unpacked_size > max_bytes:
            raise UnsupportedContentError(
                f"Its unpacked size is {unpacked_size:,} bytes, which exceeds the limit "
                f"max_bytes={max_bytes:_}."
            )
        header = json.loads(read_member(archive, _HEADER_MEMBER))
        if header["format"] > FORMAT_VERSION:
            raise UnsupportedContentError(
                f"It has the newer format {header['format']}, and this release reads formats up to "
                f"{FORMAT_VERSION}. Upgrade sktemporalnoise to {header['release']} or later."
            )
        return load_skops(archive)


def _write_atomically(content: bytes, path: Path) -> None:
    if path.exists() and not path.is_file():
        raise ValueError(f"path must name a regular file, but {path} is a directory or a device.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The parent directory of path={str(path)!r} does not exist.")
    # Unlike a temporary file, a file in a temporary directory gets the default permissions.
    with TemporaryDirectory(dir=path.parent, prefix=".saving-") as directory:
        temporary_path = Path(directory, "model")
        with open(temporary_path, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary_path)
        os.replace(temporary_path, path)
