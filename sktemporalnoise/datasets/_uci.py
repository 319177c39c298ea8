"""Three data sets of "Learning with Temporal Label Noise", from the UCI repository."""

from collections.abc import Iterable
from io import BytesIO, StringIO
from numbers import Integral, Real
from os import PathLike
from zipfile import ZipFile

import numpy as np
from scipy.io.arff import loadarff
from sklearn.preprocessing import scale
from sklearn.utils import Bunch

from .._utils import Interval, validate_params
from ._download import Archive, DataHome

_UCI = "https://archive.ics.uci.edu/static/public"
_HAR = Archive(
    f"{_UCI}/240/human+activity+recognition+using+smartphones.zip",
    "c00b803081a5c797cd5e4b83700a9810b38d53d9d84e01917e090e1fdbc81031",
)
_HAR70 = Archive(
    f"{_UCI}/780/har70.zip", "5db89b85c1a4f494f51fcc6661eb2ad41dd7efbc4799c776e794c56fb439e5c3"
)
_HAR70_SUBJECTS = range(501, 519)
_HAR70_SAMPLING_RATE = 50
_EEG_EYE_FILE = "EEG Eye State.arff"
_EEG_EYE = Archive(
    f"{_UCI}/264/eeg+eye+state.zip",
    "693c689be416df0b487b45b5b58a44896fbcd0be72b4ef161d5cc34e2c66c928",
    _EEG_EYE_FILE,
)

_validate_fetch_params = validate_params(
    {
        "data_home": [str, PathLike, None],
        "download_if_missing": ["boolean"],
        "return_X_y": ["boolean"],
        "n_retries": [Interval(Integral, 0, None, closed="left")],
        "delay": [Interval(Real, 0, None, closed="left")],
    },
    prefer_skip_nested_validation=True,
)


@_validate_fetch_params
def fetch_har(
    *,
    data_home: DataHome = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
    n_retries: int = 3,
    delay: float = 1.0,
) -> Bunch | tuple[np.ndarray, np.ndarray]:
    """Load smartphone recordings of 30 people, labelled walking or not.

    Nine of the 561 features are standardised for each subject, and cut into windows of 50 steps.

    The data are "Human Activity Recognition Using Smartphones", by Reyes-Ortiz, Anguita, Ghio,
    Oneto and Parra (CC BY 4.0, doi:10.24432/C54S4K).

    Parameters
    ----------
    data_home : str or path-like, default=None
        The cache is its subdirectory ``sktemporalnoise``. By default, scikit-learn's data home.
    download_if_missing : bool, default=True
        If False, raise an OSError rather than download.
    return_X_y : bool, default=False
        If True, return ``(data, target)``.
    n_retries : int, default=3
        The number of retries after a download fails, times out or has the wrong checksum.
    delay : float, default=1.0
        The seconds between attempts.

    Returns
    -------
    dataset : Bunch or tuple
        data : ndarray of shape (n_windows, 50, 9)
            Columns 1 to 9 of the archive's features, counting from 0.
        target : ndarray of shape (n_windows, n_steps=50)
            0 for walking, on the level or on stairs, and 1 for the rest.
        activity : ndarray of shape (n_windows, n_steps=50)
            The archive's own labels: 1 to 3 are walking, 4 sitting, 5 standing and 6 lying.
        subject : ndarray of shape (n_windows,)
            The subject of each window.
        target_names : list of str
            The name of each class.

    Examples
    --------
    >>> from sktemporalnoise.datasets import fetch_har
    >>> X, y = fetch_har(return_X_y=True)  # doctest: +SKIP
    """
    outer = _HAR.fetch_zip(data_home, download_if_missing, n_retries, delay)
    archive = ZipFile(BytesIO(outer.read("UCI HAR Dataset.zip")))

    def read_table(name: str, dtype: type, columns: range | None = None) -> np.ndarray:
        files = [archive.open(f"UCI HAR Dataset/{s}/{name}_{s}.txt") for s in ("train", "test")]
        return np.concatenate([np.loadtxt(file, dtype, usecols=columns) for file in files])

    X = read_table("X", float, range(1, 10))
    activity, subject = read_table("y", int), read_table("subject", int)
    recordings = ((s, scale(X[subject == s]), activity[subject == s]) for s in np.unique(subject))
    X, activity, subject = _cut_windows(recordings, n_steps=50)
    y, names = (activity > 3).astype(int), ["walking", "not walking"]
    dataset = Bunch(data=X, target=y, activity=activity, subject=subject, target_names=names)
    return (X, y) if return_X_y else dataset


@_validate_fetch_params
def fetch_har70(
    *,
    data_home: DataHome = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
    n_retries: int = 3,
    delay: float = 1.0,
) -> Bunch | tuple[np.ndarray, np.ndarray]:
    """Load accelerometer recordings of 18 older people, labelled moving or still.

    One sample a second is kept, standardised for each subject, and cut into windows of 100 steps.

    The data are "HAR70+", by Logacjov and Ustad (CC BY 4.0, doi:10.24432/C5CW3D).

    Parameters
    ----------
    data_home, download_if_missing, return_X_y, n_retries, delay
        As in :func:`fetch_har`.

    Returns
    -------
    dataset : Bunch or tuple
        data : ndarray of shape (n_windows, 100, 6)
            Acceleration along x, y and z at the back, then at the thigh.
        target : ndarray of shape (n_windows, 100)
            0 for moving and 1 for still.
        activity : ndarray of shape (n_windows, 100)
            The archive's own labels: 1, 3, 4 and 5 are moving; 6, 7 and 8 are still.
        subject : ndarray of shape (n_windows,)
            The subject of each window.
        target_names : list of str
            The name of each class.

    Examples
    --------
    >>> from sktemporalnoise.datasets import fetch_har70
    >>> X, y = fetch_har70(return_X_y=True)  # doctest: +SKIP
    """
    archive = _HAR70.fetch_zip(data_home, download_if_missing, n_retries, delay)
    recordings = []
    for s in _HAR70_SUBJECTS:
        lines = archive.read(f"har70plus/{s}.csv").decode().splitlines()
        table = np.loadtxt(lines[1::_HAR70_SAMPLING_RATE], delimiter=",", usecols=range(1, 8))
        recordings.append((s, scale(table[:, :-1]), table[:, -1].astype(int)))
    X, activity, subject = _cut_windows(recordings, n_steps=100)
    y, names = (activity > 5).astype(int), ["moving", "still"]
    dataset = Bunch(data=X, target=y, activity=activity, subject=subject, target_names=names)
    return (X, y) if return_X_y else dataset


@_validate_fetch_params
def fetch_eeg_eye(
    *,
    data_home: DataHome = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
    n_retries: int = 3,
    delay: float = 1.0,
) -> Bunch | tuple[np.ndarray, np.ndarray]:
    """Load one person's EEG, labelled eyes open or closed.

    Steps more than 5 standard deviations from the mean are dropped. The 14 channels are then
    standardised, and cut into windows of 50 steps.

    The data are "EEG Eye State", by Roesler (CC BY 4.0, doi:10.24432/C57G7J).

    Parameters
    ----------
    data_home, download_if_missing, return_X_y, n_retries, delay
        As in :func:`fetch_har`.

    Returns
    -------
    dataset : Bunch or tuple
        data : ndarray of shape (299, 50, 14)
            The channels.
        target : ndarray of shape (299, n_steps=50)
            0 for open and 1 for closed.
        subject : ndarray of shape (299,)
            All 1, since there is one recording.
        target_names : list of str
            The name of each class.

    Examples
    --------
    >>> from sktemporalnoise.datasets import fetch_eeg_eye
    >>> X, y = fetch_eeg_eye(return_X_y=True)  # doctest: +SKIP
    """
    archive = _EEG_EYE.fetch_zip(data_home, download_if_missing, n_retries, delay)
    records, meta = loadarff(StringIO(archive.read(_EEG_EYE_FILE).decode()))
    table = np.column_stack([records[name].astype(float) for name in meta.names()])
    X, y = scale(table[:, :-1]), table[:, -1].astype(int)
    is_inlier = (np.abs(X) <= 5).all(axis=1)
    X, y, subject = _cut_windows([(1, scale(X[is_inlier]), y[is_inlier])], n_steps=50)
    dataset = Bunch(data=X, target=y, subject=subject, target_names=["open", "closed"])
    return (X, y) if return_X_y else dataset


def _cut_windows(
    recordings: Iterable[tuple[int, np.ndarray, np.ndarray]], n_steps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut each subject's features and labels into whole windows, and drop the remainder."""
    windows = [
        (X[start : start + n_steps], y[start : start + n_steps], subject)
        for subject, X, y in recordings
        for start in range(0, len(y) - n_steps + 1, n_steps)
    ]
    X, y, subjects = map(np.array, zip(*windows, strict=True))
    return X.astype(np.float32), y, subjects
