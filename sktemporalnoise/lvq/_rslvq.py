"""Robust soft learning vector quantisation with a model of label flips."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import TabularClassifier
from .._data import MISSING, read_row_labels, read_rows, sample_rows, validate_table
from .._noise_model import (
    FLIP_RATE_CONSTRAINT,
    Calibration,
    NoiseFunction,
    fit_calibration,
    make_flip_matrix,
    read_flip_rates,
    select_last_near_best,
)
from .._utils import Interval, StrOptions, _fit_context, delegate_attribute
from ..model_selection._assignment import assign_folds
from ._flip_rates import FlipRates, compute_beta_prior_cost
from ._moments import Moments
from ._prototypes import Prototypes

_PASS_COUNTS = (1, 2, 4, 8, 16, 32, 64)  # the candidates of n_passes="auto"
_MAX_UPDATES = 1_000_000  # no pass starts after this many; the prototypes have converged by then
_N_FOLDS = 3
_MAX_VALIDATION_ROWS = 10_000  # in each fold; estimates a flip rate to about 0.005
_BLOCK_ROWS = 1000  # of a stream, between updates of the flip rates
_MIN_PROBA = 1e-9  # keeps log-probabilities finite
_BANDWIDTH_FACTOR = 0.6  # the initial bandwidth for one feature


@dataclass(kw_only=True, eq=False, repr=False)
class NoiseTolerantRSLVQ(TabularClassifier):
    """Classify by a few prototypes of each class, learned from a noisy table or stream.

    Robust soft learning vector quantisation moves prototypes to maximise the likelihood of the
    labels. Here the likelihood includes label flips, so a row deep inside another class has no
    gradient. Features are standardised robustly. See the :ref:`guide <lvq>`.

    Parameters
    ----------
    prototypes_per_class : int, default=4
        One gives linear boundaries; more give nonlinear ones.
    flip_rate : "auto", float or array-like of shape (n_classes,), default="auto"
        The probability that a label is wrong, for all classes or for each of `classes_`. "auto"
        estimates it from held-out labels. 0 gives plain RSLVQ.
    bandwidth : "auto" or float, default="auto"
        The width of the Gaussian around each prototype, in standard deviations of the features.
        "auto" starts at ``0.6 * n_features ** 0.25`` and is learned, never above that.
    learning_rate : float, default=0.5
        The approximate change in a misclassified row's own log-odds. Steps shrink after the first
        10,000 rows.
    n_passes : "auto" or int, default="auto"
        The number of passes of `fit` over the data. "auto" stops before the held-out likelihood
        falls significantly, after at most 64 passes or about a million updates.
    missing_label : scalar, default=None
        A value that marks a missing label, besides NaN, None and masked entries. Such rows count
        only towards the features' scale.
    random_state : int, RandomState instance or None, default=None
        Draws the first prototypes and the order of the rows. Pass an int for reproducible results.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_classes * prototypes_per_class, n_features)
        The prototypes, in the units of `X`.
    prototype_labels_ : ndarray of shape (n_classes * prototypes_per_class,)
        The class of each prototype.
    bandwidth_ : float
        The bandwidth, as given or learned.
    scale_ : ndarray of shape (n_features,)
        The standard deviation of each feature, without outliers. Features with 0 are ignored.
    noise_function_ : NoiseFunction
        The constant noise, as given or learned.
    n_passes_ : int
        The number of passes that `fit` made, or 1 if the model began with `partial_fit`.
    n_samples_seen_ : int
        The number of rows so far, labelled or not.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from sktemporalnoise.lvq import NoiseTolerantRSLVQ
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=2000)
    >>> X = rng.normal(3 * y[:, None], size=(2000, 2))
    >>> y_noisy = np.where(rng.random(2000) < 0.2, 1 - y, y)
    >>> clf = NoiseTolerantRSLVQ(random_state=0).fit(X, y_noisy)
    >>> clf.score(X, y) > 0.97
    True
    >>> clf.noise_function_.flip_rate(0).round(1)
    array([0.2, 0.2])
    """

    prototypes_per_class: int = 4
    flip_rate: ArrayLike | str = "auto"
    bandwidth: float | str = "auto"
    learning_rate: float = 0.5
    n_passes: int | str = "auto"
    missing_label: object = None
    random_state: int | np.random.RandomState | None = None

    _moments: Moments = field(init=False)

    _parameter_constraints = {
        "prototypes_per_class": [Interval(Integral, 1, None, closed="left")],
        "flip_rate": FLIP_RATE_CONSTRAINT,
        "bandwidth": [StrOptions({"auto"}), Interval(Real, 0, None, closed="neither")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "n_passes": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "missing_label": "no_validation",
        "random_state": ["random_state"],
    }

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit a new model to X of shape (n_samples, n_features) and y of shape (n_samples,)."""
        X, classes, labels = validate_table(self, X, y, missing_label=self.missing_label)
        known_rates = read_flip_rates(self.flip_rate, len(classes))
        rng = self._initialize_state(X, classes, labels, streaming=False)
        labelled = labels != MISSING
        Z, labels = self._moments.standardize_rows(X[labelled]), labels[labelled]
        self._noise_matrix = self._get_noise_matrix(known_rates)
        if known_rates is None or self.n_passes == "auto":
            self.n_passes_, calibration = self._cross_validate(Z, labels, known_rates, rng)
            self._noise_matrix = calibration.noise_matrix
            self._learned = FlipRates.from_calibration(calibration)
        else:
            self.n_passes_ = int(self.n_passes)
        self._prototypes = self._create_prototypes(rng)
        self._prototypes.track_class_means(Z, labels)
        for _ in range(self.n_passes_):
            order = rng.permutation(len(Z))
            self._train_pass(
                self._prototypes, Z.take(order, axis=0), labels[order], self._noise_matrix
            )
        return self

    @_fit_context(prefer_skip_nested_validation=True)
    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn from a stream's next rows, visiting each once, in random order.

        X and y are as in `fit`, with one row or more. `classes` lists every class of the stream,
        and is required in the first call, unless that follows `fit`.
        """
        first_call = not self.__sklearn_is_fitted__()
        X, classes, labels = validate_table(
            self,
            X,
            y,
            missing_label=self.missing_label,
            classes=self._read_stream_classes(classes, first_call),
            reset=first_call,
        )
        known_rates = read_flip_rates(self.flip_rate, len(classes))
        X = np.ascontiguousarray(X)
        if first_call:
            rng = self._initialize_state(X, classes, labels, streaming=True)
            self.n_passes_, self._prototypes = 1, self._create_prototypes(rng)
        else:
            rng = np.random.default_rng([self._seed, self._moments.count])
            self._moments = self._moments.add_rows(X)
        self._noise_matrix = self._get_noise_matrix(known_rates)
        order = rng.permutation(np.flatnonzero(labels != MISSING))
        for start in range(0, len(order), _BLOCK_ROWS):
            rows = order[start : start + _BLOCK_ROWS]
            Z, block_labels = self._moments.standardize_rows(X.take(rows, axis=0)), labels[rows]
            self._prototypes.track_class_means(Z, block_labels)
            proba = self._train_pass(self._prototypes, Z, block_labels, self._noise_matrix)
            if known_rates is None:
                self._learned.update_statistics(proba, block_labels)
                self._noise_matrix = self._learned.estimate_matrix()
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each true class, with shape (n_samples, n_classes)."""
        check_is_fitted(self)
        Z = self._moments.standardize_rows(read_rows(self, X, reset=False))
        return self._prototypes.predict_proba(Z)

    def _read_stream_classes(self, classes: ArrayLike | None, first_call: bool) -> np.ndarray:
        if classes is None:
            if first_call:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            return self.classes_
        listed = read_row_labels(classes, self.missing_label)[0]
        if not first_call and not np.array_equal(listed, self.classes_):
            raise ValueError(
                f"classes={listed.tolist()} is not the same as before: {self.classes_.tolist()}."
            )
        if len(listed) < 2:
            raise ValueError(f"classes must hold at least two classes; got {listed.tolist()}.")
        return listed

    def _initialize_state(
        self, X: np.ndarray, classes: np.ndarray, labels: np.ndarray, *, streaming: bool
    ) -> np.random.Generator:
        """Reset the state from the first batch, and return that batch's random generator."""
        self.classes_ = classes
        self._seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self._moments = Moments.from_rows(X, streaming=streaming)
        label_counts = np.bincount(labels[labels != MISSING], minlength=len(classes))
        self._learned = FlipRates.from_label_counts(label_counts)
        return np.random.default_rng([self._seed, 0])

    def _get_noise_matrix(self, known_rates: np.ndarray | None) -> np.ndarray:
        if known_rates is None:
            return self._learned.estimate_matrix()
        return make_flip_matrix(known_rates, len(known_rates))

    def _get_initial_bandwidth(self) -> float:
        if isinstance(self.bandwidth, str):
            # The standard deviation of squared distances grows as sqrt(n_features).
            return float(_BANDWIDTH_FACTOR * self.n_features_in_**0.25)
        return self.bandwidth

    def _create_prototypes(self, rng: np.random.Generator) -> Prototypes:
        shape = (len(self.classes_), self.prototypes_per_class, self.n_features_in_)
        return Prototypes.initialize_at_origin(shape, self._get_initial_bandwidth(), rng)

    def _cross_validate(
        self,
        Z: np.ndarray,
        labels: np.ndarray,
        known_rates: np.ndarray | None,
        rng: np.random.Generator,
    ) -> tuple[int, Calibration]:
        """Select the number of passes and estimate Q, on held-out rows."""
        if isinstance(self.n_passes, str):
            pass_counts = [n for n in _PASS_COUNTS if (n - 1) * len(Z) < _MAX_UPDATES]
        else:
            pass_counts = [self.n_passes]
        splitter = PredefinedSplit(assign_folds(labels, np.arange(len(Z)), _N_FOLDS, rng))
        folds = [
            (self._create_prototypes(rng), train, sample_rows(test, _MAX_VALIDATION_ROWS))
            for train, test in splitter.split()
        ]
        test_labels = np.concatenate([labels[test] for _, _, test in folds])
        for model, train, _ in folds:
            model.track_class_means(Z[train], labels[train])
        Q, fits, logits = self._noise_matrix, [], []
        for n_passes in range(1, pass_counts[-1] + 1):
            for model, train, _ in folds:
                rng.shuffle(train)
                self._train_pass(model, Z.take(train, axis=0), labels[train], Q)
            if n_passes in pass_counts:
                proba = np.concatenate([model.predict_proba(Z[test]) for model, _, test in folds])
                logits.append(np.log(proba + _MIN_PROBA))
                scores = logits[-1][..., None]
                fit = fit_calibration(scores, test_labels, known_rates, compute_beta_prior_cost)
                fits.append(fit)
                Q = (Q + fit.noise_matrix) / 2  # Damped, because early estimates are noisy.
        best = select_last_near_best([fit.log_likelihood for fit in fits], n_errors=2)
        self._check_held_out_scores(logits[best], test_labels)
        return int(pass_counts[best]), fits[best]

    def _train_pass(
        self, prototypes: Prototypes, Z: np.ndarray, labels: np.ndarray, Q: np.ndarray
    ) -> np.ndarray:
        max_variance = self._get_initial_bandwidth() ** 2 if self.bandwidth == "auto" else None
        return prototypes.update_positions(Z, labels, Q, self.learning_rate, max_variance)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_prototypes")

    # Computed on access, so that partial_fit on a small batch stays cheap.
    scale_ = delegate_attribute("_moments", "scale")
    n_samples_seen_ = delegate_attribute("_moments", "count")

    @property
    def prototypes_(self) -> np.ndarray:
        return self._moments.restore_units(
            self._prototypes.average.reshape(-1, self.n_features_in_)
        )

    @property
    def prototype_labels_(self) -> np.ndarray:
        return np.repeat(self.classes_, self._prototypes.average.shape[1])

    @property
    def bandwidth_(self) -> float:
        return float(np.sqrt(self._prototypes.variances[1]))

    @property
    def noise_function_(self) -> NoiseFunction:
        return NoiseFunction(self._noise_matrix, classes=self.classes_)
