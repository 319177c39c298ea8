"""A confidence band for the noise function, from refits on random halves of the data."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from .._data import flatten_steps
from .._noise_model import NoiseFunction
from .._utils import HasMethods, Interval, Seed, StepsLike, get_final_estimator, validate_params
from ..audit._folds import arrange_folds, split_steps
from ..audit._steps import AuditedSteps, read_audited
from ..model_selection._folds import SequenceBatch


@dataclass(frozen=True, eq=False)
class NoiseBand:
    """Pointwise confidence limits for each entry of Q(t).

    Attributes
    ----------
    times : ndarray of shape (n_times,)
        The times of the estimator's noise function.
    lower, upper : ndarray of shape (n_times, n_classes, n_classes)
        The limits.
    confidence : float
        The fraction of entries that the band should cover.
    """

    times: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    confidence: float


@validate_params(
    {
        "estimator": [HasMethods(["fit", "get_params"])],
        "confidence": [Interval(Real, 0, 1, closed="neither")],
        "n_repeats": [Interval(Integral, 2, None, closed="left")],
        "n_jobs": [Integral, None],
        "random_state": ["random_state", np.random.Generator],
        "verbose": ["verbose"],
    },
    prefer_skip_nested_validation=False,
)
def noise_function_band(
    estimator: BaseEstimator,
    X: StepsLike,
    y: StepsLike,
    *,
    times: StepsLike | None = None,
    trusted: StepsLike | None = None,
    annotators: StepsLike | None = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.9,
    n_repeats: int = 8,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: bool = False,
) -> NoiseBand:
    """Estimate a confidence band for a fitted estimator's noise function.

    Clones are fitted on random halves of the sequences or, if they are few, of blocks of them. A
    half's estimate deviates from the full estimate about as much as that deviates from the truth,
    also under serially correlated errors. The band omits any bias that the halves share, such as
    that from weak features.

    Parameters
    ----------
    estimator : fitted classifier
        One with `noise_function_`, or a Pipeline or search that ends in one.
    X, y, times, trusted, annotators : array-like
        What the estimator was fitted on.
    groups : array-like of shape (n_sequences,), default=None
        Each sequence's group, such as its subject. No group is split between halves, so the
        band also covers the differences between groups.
    confidence : float, default=0.9
        The nominal coverage of one entry of Q at one time.
    n_repeats : int, default=8
        The number of splits into halves. Each repeat costs about as much as one fit on all of it.
    n_jobs : int, default=None
        How many halves to fit in parallel, through joblib. None means 1, and -1 all processors.
    random_state : int, Generator or RandomState, default=None
        Seeds the halves.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    band : NoiseBand
        The limits, for :class:`NoiseFunctionDisplay`.

    Examples
    --------
    >>> from sktemporalnoise import TemporalLabelNoise
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> from sktemporalnoise.hmm import NoiseTolerantHMM
    >>> from sktemporalnoise.inspection import noise_function_band
    >>> X, y = make_hmm_sequences(40, 25, 5, variance=0.2, random_state=0)
    >>> y = TemporalLabelNoise("constant", rate=0.2, random_state=0).fit_transform(y)
    >>> model = NoiseTolerantHMM(random_state=0).fit(X, y)
    >>> noise_function_band(model, X, y, random_state=0).lower.shape
    (25, 2, 2)
    """
    estimate, rng = get_noise_function(estimator), np.random.default_rng(random_state)
    batch = SequenceBatch(X, y, times, trusted, annotators, groups)
    steps = read_audited(estimator, batch)
    if not np.array_equal(steps.classes, estimate.classes):
        raise ValueError(
            f"y has the classes {steps.classes.tolist()}, but the estimator has "
            f"{estimate.classes.tolist()}. Pass the data that it was fitted on."
        )

    def iter_halves() -> Iterator[SequenceBatch]:
        for _ in range(n_repeats):
            blocks, splits, _ = arrange_folds(steps, batch, split_steps(steps, 2, rng))
            if blocks.y is not y:
                blocks = _restore_annotators(blocks, steps, has_axis=annotators is None)
            yield from (blocks.take_sequences(train) for train, _ in splits)

    halves = Parallel(n_jobs=n_jobs, return_as="generator")(
        delayed(_fit_noise_function)(clone(estimator), half) for half in iter_halves()
    )

    # The arcsine transform stabilises the variance of a proportion.
    angle = np.arcsin(np.sqrt(np.asarray(estimate)))
    squares, n_halves = np.zeros((2, *angle.shape))
    for half in tqdm(halves, "Resampling", 2 * n_repeats, unit="fit", disable=not verbose):
        seen = np.searchsorted(estimate.classes, half.classes)
        entries = (slice(None), seen[:, None], seen)
        squares[entries] += (np.arcsin(np.sqrt(half(estimate.times))) - angle[entries]) ** 2
        n_halves[entries] += 1
    # The two halves of a repeat deviate in opposite directions: one degree of freedom.
    width = stats.t.ppf((1 + confidence) / 2, n_repeats) * np.sqrt(squares / n_halves.clip(1))
    width[n_halves <= n_repeats] = np.inf  # A class that lies within one sequence or group.
    lower, upper = np.sin(np.clip([angle - width, angle + width], 0, np.pi / 2)) ** 2
    return NoiseBand(estimate.times, lower, upper, confidence)


def _restore_annotators(
    blocks: SequenceBatch, steps: AuditedSteps, has_axis: bool
) -> SequenceBatch:
    """Give blocks of sequences, which have the plurality labels, each annotator's labels."""
    if (entries := steps.annotations) is None:
        return blocks
    restore_layout = flatten_steps(blocks.y, "y")[0].restore_layout
    if not has_axis:
        annotators = np.zeros(len(steps.labels), dtype=int)
        annotators[entries.steps] = entries.annotators
        return blocks._replace(annotators=restore_layout(annotators))
    shape, cells = (len(steps.labels), len(entries.names)), (entries.steps, entries.annotators)
    y, trusted = np.ma.masked_all(shape, steps.classes.dtype), np.zeros(shape, dtype=bool)
    y[cells], trusted[cells] = steps.classes[entries.labels], entries.trusted
    return blocks._replace(
        y=restore_layout(y), trusted=None if blocks.trusted is None else restore_layout(trusted)
    )


def _fit_noise_function(estimator: BaseEstimator, batch: SequenceBatch) -> NoiseFunction:
    return get_noise_function(batch.fit_estimator(estimator))


def get_noise_function(estimator: BaseEstimator) -> NoiseFunction:
    """Return the noise function of a fitted estimator, or of the one that it wraps."""
    check_is_fitted(estimator)
    final = get_final_estimator(estimator)
    noise = getattr(final, "noise_function_", None)
    if not isinstance(noise, NoiseFunction):
        raise ValueError(f"The estimator {type(final).__name__} has no noise_function_.")
    return noise
