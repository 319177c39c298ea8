"""Estimate the shared Q(t), and each annotator's, from the posterior of the true labels."""

from collections.abc import Hashable

import numpy as np

from .._data import LabelledSteps
from ._function import NoiseFunction
from ._grid import TimeGrid
from ._scored_labels import ScoredLabels
from ._smoothing import count_labels, smooth_noise
from ._statistics import estimate_dispersion
from ._tracks import LabelTracks, get_annotations

# An annotator's departure from the shared noise has the prior weight of this many errors.
_PRIOR_ERRORS = 5.0
_N_SPLINES = 6


def estimate_noise_functions(
    posterior: np.ndarray, data: LabelledSteps
) -> tuple[NoiseFunction, dict[Hashable, NoiseFunction]]:
    """Return the noise of the labels that are not trusted: shared, and by annotator name."""
    annotations, grid = get_annotations(data), TimeGrid.from_steps(data)
    tracks = LabelTracks.from_annotations(
        annotations, ScoredLabels.from_steps(posterior, data, grid)
    )
    posterior, labels, knots = tracks.scored.scores, tracks.scored.noisy, tracks.scored.knots
    counts, is_noisy = count_labels(posterior, labels, knots, len(grid)), labels >= 0
    doubt = 1 - posterior[np.arange(len(labels)), labels]
    Q = smooth_noise(counts, grid)
    # The first fit follows the runs of errors, and so hides part of them from the second.
    for _ in range(2):
        expected = 1 - np.einsum("ti,ti->t", posterior, np.einsum("kii->ki", Q)[knots])
        residuals, annotators = (doubt - expected)[is_noisy], tracks.annotators[is_noisy]
        means = np.bincount(annotators, residuals) / np.bincount(annotators).clip(min=1)
        dispersion = estimate_dispersion(residuals - means[annotators])
        Q = smooth_noise(counts, grid, dispersion)

    shared = NoiseFunction._from_grid(Q, grid, data.classes)
    names = [] if data.annotations is None else annotations.names.tolist()
    functions, splines = (
        dict.fromkeys(names, shared),
        grid.make_spline_basis(min(_N_SPLINES, len(grid))),
    )
    for annotator, entries in tracks.iter_annotators() if len(names) > 1 else ():
        own = count_labels(posterior[entries], labels[entries], knots[entries], len(grid))
        matrices = _shrink_towards_shared(own / dispersion, Q, splines)
        functions[names[annotator]] = NoiseFunction._from_grid(matrices, grid, data.classes)
    return shared, functions


def _shrink_towards_shared(counts: np.ndarray, Q: np.ndarray, splines: np.ndarray) -> np.ndarray:
    """Scale Q's errors by Gamma-Poisson estimates: overall, by pair of classes, and over time."""
    identity = np.eye(Q.shape[1])
    totals, errors, rates = (
        counts.sum(axis=2, keepdims=True),
        counts * (1 - identity),
        Q * (1 - identity),
    )
    rates *= (errors.sum() + 1) / ((totals * rates).sum() + 1)
    rates *= (errors.sum(axis=0) + _PRIOR_ERRORS) / ((totals * rates).sum(axis=0) + _PRIOR_ERRORS)
    observed, expected = (
        splines.T @ array.sum(axis=(1, 2)) + _PRIOR_ERRORS for array in (errors, totals * rates)
    )
    rates *= (splines @ (observed / expected))[:, None, None]
    rates /= rates.sum(axis=2, keepdims=True).clip(min=1)
    return np.asarray(rates + identity * (1 - rates.sum(axis=2, keepdims=True)).clip(min=0))
