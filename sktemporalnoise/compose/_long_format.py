"""Use a classifier of sequences on a long table."""

from collections.abc import Hashable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._base import SequenceClassifier
from .._data import (
    TABLE_CONSTRAINTS,
    ColumnKey,
    Layout,
    LongTable,
    RowOrder,
    check_table_split,
    convert_to_array,
    reorder_columns,
    require_target,
)
from .._noise_model import NoiseFunction
from .._utils import (
    HasMethods,
    Period,
    StepsLike,
    _fit_context,
    get_final_estimator,
    is_permuting_features,
    route_fit_params,
    unwrap_estimator,
    warn_caller,
)


@dataclass(eq=False, repr=False)
class LongFormatClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Fit a classifier of sequences on a table with one row for each step.

    The rows may come in any order, and results are in that order. A cross-validation that trains
    and tests on one sequence raises an error, so split by group. See the :ref:`guide <tables>`.

    A column is given by name or by position; a named level of the index serves too. The sequence
    and time columns are never features, and all others are.

    Parameters
    ----------
    estimator : classifier
        A classifier of sequences, or a Pipeline or search that ends in one.
    sequence : str, int or list of these, default=None
        The column, or columns, that tell the recordings apart. Without it, the table is one
        recording if there is a `time`, and otherwise each row stands alone.
    time : str or int, default=None
        The column of numbers, datetimes or timedeltas. It orders the steps, and the noise follows
        it. By default, each sequence's rows are in order.
    max_gap : float, str or timedelta, default=None
        Start a new sequence wherever two steps are further apart than this, such as 60 or "5min".
        Intervals over 20 times a sequence's median do so in any case.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone of `estimator`.
    classes_ : ndarray of shape (n_classes,)
        The distinct labels.
    noise_function_ : NoiseFunction
        The label noise that `estimator_` found.
    noise_functions_ : dict
        Each annotator's noise function, by name, if there were annotators.
    n_features_in_ : int
        The number of columns seen in `fit`, with the sequence and time columns.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if they are all strings.

    See Also
    --------
    sktemporalnoise.preprocessing.sequences_from_frame : Turn the table into sequences.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktemporalnoise.compose import LongFormatClassifier
    >>> from sktemporalnoise.hmm import NoiseTolerantHMM
    >>> table = pd.DataFrame(
    ...     {"subject": list("abababab"), "minute": [0, 0, 1, 1, 2, 2, 3, 3],
    ...      "pulse": [61, 58, 63, 97, 95, 99, 98, 60]}
    ... )
    >>> y = ["rest", "rest", "rest", "walk", "walk", "walk", None, "rest"]
    >>> clf = LongFormatClassifier(NoiseTolerantHMM(), sequence="subject", time="minute")
    >>> clf.fit(table, y).predict(table).tolist()
    ['rest', 'rest', 'rest', 'walk', 'walk', 'walk', 'walk', 'rest']
    """

    estimator: BaseEstimator
    _: KW_ONLY
    sequence: ColumnKey | list[ColumnKey] | None = None
    time: ColumnKey | None = None
    max_gap: Period = None

    __metadata_request__fit = {"times": True, "trusted": True, "annotators": True, "groups": True}

    _parameter_constraints = {
        "estimator": [HasMethods(["fit", "predict", "predict_proba"])],
        **TABLE_CONSTRAINTS,
    }

    @_fit_context(prefer_skip_nested_validation=False)
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        times: ArrayLike | None = None,
        trusted: ArrayLike | None = None,
        annotators: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit a clone of the estimator on the table's sequences.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The table.
        y : array-like of shape (n_rows,) or (n_rows, n_annotators)
            The observed labels, of which some may be missing. A data frame names the annotators.
        times : array-like of shape (n_rows,), default=None
            What the noise follows, if not the time column: the hours into a shift, for example.
        trusted : boolean array-like of shape (n_rows,) or shaped like y, default=None
            Which labels are verified.
        annotators : array-like of shape (n_rows,), default=None
            Who labelled each row, if `y` has one label for each row.
        groups : array-like of shape (n_rows,), default=None
            Each row's group, such as its subject. No internal split divides a group.
        sample_weight : array-like of shape (n_rows,), default=None
            Each row's weight in the classifier's loss.
        """
        require_target(self, y)
        _, sequences, labels, metadata = self._read_arguments(
            X,
            y,
            reset=True,
            times=times,
            trusted=trusted,
            annotators=annotators,
            groups=groups,
            sample_weight=sample_weight,
        )
        check_table_split(self, self._order_rows)
        if self.sequence is None and self.time is None:
            warn_caller(
                "Neither sequence= nor time= names a column, so each row is taken as a separate "
                "sequence of one step."
            )
        params = route_fit_params(self.estimator, **metadata)
        self.estimator_ = clone(self.estimator).fit(sequences, labels, **params)
        self.classes_: np.ndarray = self._get_final_estimator().classes_
        self.noise_function_: NoiseFunction = self._get_final_estimator().noise_function_
        return self

    @property
    def noise_functions_(self) -> dict[Hashable, NoiseFunction]:
        return dict(self._get_final_estimator().noise_functions_)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict each row's true label, as (n_rows,). Named columns may come in any order."""
        order, sequences = self._read_input(X)
        return order.scatter_steps(np.concatenate(self.estimator_.predict(sequences)))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Estimate the probability of each true class, with shape (n_rows, n_classes)."""
        order, sequences = self._read_input(X)
        return order.scatter_steps(np.concatenate(self.estimator_.predict_proba(sequences)))

    def label_posterior(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        times: ArrayLike | None = None,
        trusted: ArrayLike | None = None,
        annotators: ArrayLike | None = None,
    ) -> np.ndarray:
        """Estimate each row's true class from the features and the observed labels together.

        Parameters
        ----------
        X, y, times, trusted, annotators
            As in :meth:`fit`. `times` is required if `fit` was given it.

        Returns
        -------
        posterior : ndarray of shape (n_rows, n_classes)
            Columns follow `classes_`.
        """
        order, sequences, labels, metadata = self._read_arguments(
            X, y, times=times, trusted=trusted, annotators=annotators
        )
        final, sequences = unwrap_estimator(self.estimator_, sequences)
        posteriors = final.label_posterior(sequences, labels, **metadata)
        return order.scatter_steps(np.concatenate(posteriors))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy over the labelled rows: for annotators, against their plurality."""
        _, sequences, labels, metadata = self._read_arguments(X, y, sample_weight=sample_weight)
        final, sequences = unwrap_estimator(self.estimator_, sequences)
        return float(final.score(sequences, labels, sample_weight=metadata["sample_weight"]))

    def _get_final_estimator(self) -> BaseEstimator:
        return get_final_estimator(self.estimator_)

    def _order_rows(self, X: object) -> RowOrder:
        """Find how a table's rows form sequences. This needs no fit."""
        table = LongTable(X)
        if self.sequence is None and self.time is None and self.max_gap is None:
            ones = np.ones(table.n_rows, dtype=np.intp)
            return RowOrder(np.arange(table.n_rows), Layout("list", ones, ones), None, None, [])
        # Permuted ids or times give a sequence the same time twice.
        allow_ties = is_permuting_features()
        return table.order_rows(self.sequence, self.time, self.max_gap, allow_ties=allow_ties)

    def _read_arguments(
        self, X: object, y: object, *, reset: bool = False, **per_row: object
    ) -> tuple[RowOrder, list[StepsLike], StepsLike | None, Mapping[str, StepsLike | None]]:
        """Return the order of the rows, and X, y and the metadata as sequences.

        The metadata always has `times`, which defaults to the time column.
        """
        order, sequences = self._read_input(X, reset=reset)
        if getattr(y, "shape", ())[1:] == (1,):
            column_or_1d(np.zeros((1, 1)), warn=True)  # scikit-learn's warning of a column vector
        if per_row.setdefault("times", None) is None and order.times is not None:
            per_row["times"] = order.scatter_steps(convert_to_array(order.times))
        metadata = {name: order.arrange_rows(values, name) for name, values in per_row.items()}
        return order, sequences, order.arrange_rows(y, "y"), metadata

    def _read_input(self, X: object, *, reset: bool = False) -> tuple[RowOrder, list[StepsLike]]:
        """Return the order of the rows, split at gaps in time, and each sequence's features."""
        if not reset:
            check_is_fitted(self, "estimator_")
        table = LongTable(X)
        if reset:
            self._column_names = table.names
        elif table.frame is not None:
            table = LongTable(reorder_columns(table.frame, self._column_names).to_native())
        validate_data(self, table.native, reset=reset, skip_check_array=True)
        order = self._order_rows(table.native)
        features, names = table.read_features(order)
        is_nan = np.isnan(features)
        is_blank = is_nan.all(axis=1)
        last_steps = order.layout.offsets[1:] - 1
        if len(rows := order.rows[last_steps[is_blank[last_steps]]]):
            raise ValueError(
                f"Every feature of X is NaN in the row at position {rows[0]}, which ends its "
                "sequence and would be taken for padding. Drop such rows, or impute them before "
                "LongFormatClassifier."
            )
        order = order.split_at_gaps(can_end=~is_blank)
        # Many small data frames are slow, and only transformers and errors use the column names.
        if isinstance(self.estimator, SequenceClassifier) and not is_nan.any():
            return order, order.split_steps(features)
        return order, order.split_steps(table.make_frame(features, names, order))
