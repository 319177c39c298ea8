"""Labelled sequences from a hidden Markov model."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from .._utils import Interval, Seed, make_generator, sample_persistent_uniforms, validate_params


@validate_params(
    {
        "n_sequences": [Interval(Integral, 1, None, closed="left")],
        "n_steps": [Interval(Integral, 1, None, closed="left")],
        "n_features": [Interval(Integral, 1, None, closed="left")],
        "n_classes": [Interval(Integral, 2, None, closed="left")],
        "weights": ["array-like", None],
        "persistence": [Interval(Real, 0, 1, closed="both")],
        "variance": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_hmm_sequences(
    n_sequences: int = 1000,
    n_steps: int = 100,
    n_features: int = 50,
    *,
    n_classes: int = 2,
    weights: ArrayLike | None = None,
    persistence: float = 0.0,
    variance: float = 1.5,
    random_state: Seed = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Generate sequences whose classes follow a Markov chain, with Gaussian features.

    At a step of class ``c``, every feature has mean ``c``. The defaults give the `synth` data of
    "Learning with Temporal Label Noise".

    Parameters
    ----------
    n_sequences : int, default=1000
        The number of sequences.
    n_steps : int, default=100
        The length of each sequence.
    n_features : int, default=50
        The number of features. Fewer make the classes harder to tell apart.
    n_classes : int, default=2
        The number of classes.
    weights : array-like of shape (n_classes,), default=None
        The relative frequency of each class, at any `persistence`. By default, all are equal.
    persistence : float, default=0.0
        The probability that a step keeps the class of the one before. Otherwise its class is drawn
        afresh, and may come out the same. It is also the correlation of neighbouring labels.
    variance : float, default=1.5
        The variance of each feature within a class.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same data at every call.

    Returns
    -------
    X : ndarray of shape (n_sequences, n_steps, n_features)
        The features, as float32.
    y : ndarray of shape (n_sequences, n_steps)
        The clean labels, from 0 to ``n_classes - 1``.

    Examples
    --------
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> X, y = make_hmm_sequences(20, 30, 5, n_classes=3, persistence=0.9, random_state=0)
    >>> X.shape, y.shape
    ((20, 30, 5), (20, 30))
    """
    frequencies = np.ones(n_classes) if weights is None else np.asarray(weights, dtype=float)
    if (
        frequencies.shape != (n_classes,)
        or frequencies.min() < 0
        or not 0 < frequencies.sum() < np.inf
    ):
        raise ValueError(
            f"weights needs a non-negative number for each of the n_classes={n_classes} classes, "
            f"not all zero, but it is {weights!r}."
        )
    rng = make_generator(random_state, "data")
    offsets = np.arange(n_sequences + 1) * n_steps
    uniforms = sample_persistent_uniforms(rng, offsets, 1 - persistence)
    edges = np.cumsum(frequencies[:-1]) / frequencies.sum()
    y = np.searchsorted(edges, uniforms, side="right").reshape(n_sequences, n_steps)
    X = rng.standard_normal((n_sequences, n_steps, n_features), dtype=np.float32)
    X *= np.float32(np.sqrt(variance))
    X += y.astype(np.float32)[..., None]
    return X, y
