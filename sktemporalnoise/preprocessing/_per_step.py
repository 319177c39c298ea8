"""Apply a transformer of rows to each step of sequences."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data import (
    MISSING,
    Layout,
    append_null_row,
    concatenate_frames,
    read_step_labels,
    read_steps,
    split_rows,
    take_masked_rows,
    wrap_frame,
)
from .._utils import (
    HasMethods,
    StepsLike,
    Table,
    _fit_context,
    check_inner_method,
    delegate_attribute,
)


class PerStep(MetaEstimatorMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Apply a scikit-learn transformer to each step of some sequences.

    X has shape (n_sequences, n_steps, n_features), or is a list of arrays or data frames. The
    transformer sees all real steps as the rows of one table: a data frame, if the sequences are
    data frames. A list comes back as data frames if the transformer returns one. Padding (trailing
    steps with every feature NaN) is neither fitted on nor filled in. A 2-D X is passed on as it is.

    Parameters
    ----------
    transformer : transformer
        Such as a scaler, an imputer, a ColumnTransformer or a Pipeline of them. One that needs
        labels, such as a feature selector, is fitted on the steps that have one. Several
        annotators count as their plurality.
    missing_label : int, float or str, default=None
        A value that marks a missing label, besides NaN, None and masked entries.

    Attributes
    ----------
    transformer_ : transformer
        The fitted clone of `transformer`.
    n_features_in_ : int
        The number of features of each step.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if the sequences are data frames.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.impute import SimpleImputer
    >>> from sktemporalnoise.preprocessing import PerStep
    >>> X = np.array([[[1, 10], [np.nan, 20], [3, 30], [np.nan, np.nan]]])
    >>> PerStep(SimpleImputer()).fit_transform(X)
    array([[[ 1., 10.],
            [ 2., 20.],
            [ 3., 30.],
            [nan, nan]]])
    """

    _parameter_constraints: dict[str, object] = {
        "transformer": [HasMethods(["fit", "transform"])],
        "missing_label": "no_validation",
    }

    n_features_in_ = delegate_attribute("transformer_", "n_features_in_")
    feature_names_in_ = delegate_attribute("transformer_", "feature_names_in_")

    def __init__(self, transformer: BaseEstimator, *, missing_label: object = None) -> None:
        self.transformer = transformer
        self.missing_label = missing_label

    @_fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: StepsLike, y: StepsLike | None = None) -> Self:
        """Fit the transformer on the real steps of X and, if given, their labels y."""
        rows, y, _ = self._select_training_rows(*read_steps(X), y)
        self.transformer_ = clone(self.transformer).fit(rows, y)
        return self

    @_fit_context(prefer_skip_nested_validation=False)
    def fit_transform(self, X: StepsLike, y: StepsLike | None = None) -> Table:
        """Fit, and return the result of the transformer's `fit_transform` in the layout of X."""
        layout, table = read_steps(X)
        rows, y, labelled = self._select_training_rows(layout, table, y)
        transformer = clone(self.transformer)
        # Its own fit_transform may differ from transform: TargetEncoder's keeps y from leaking.
        # The Pipeline serves a transformer that has none, such as a FrozenEstimator.
        fitted = make_pipeline(transformer).fit_transform(rows, y)
        self.transformer_ = transformer
        if labelled is not None:
            unlabelled = transformer.transform(take_masked_rows(table, ~labelled))
            fitted = _merge_rows(fitted, unlabelled, labelled)
        return _restore_layout(fitted, layout)

    def transform(self, X: StepsLike) -> Table:
        """Return (n_sequences, n_steps, n_features_out) in the layout of X, NaN at padding."""
        check_is_fitted(self)
        layout, table = read_steps(X, getattr(self, "feature_names_in_", None))
        return _restore_layout(self.transformer_.transform(table), layout)

    @available_if(check_inner_method("transformer", "inverse_transform"))
    def inverse_transform(self, X: StepsLike) -> Table:
        """Return (n_sequences, n_steps, n_features) in the layout of X, NaN at padding."""
        check_is_fitted(self)
        layout, table = read_steps(X)
        return _restore_layout(self.transformer_.inverse_transform(table), layout)

    @available_if(check_inner_method("transformer", "get_feature_names_out"))
    def get_feature_names_out(self, input_features: StepsLike | None = None) -> np.ndarray:
        """Return the transformer's feature names, with shape (n_features_out,)."""
        check_is_fitted(self)
        return np.asarray(self.transformer_.get_feature_names_out(input_features))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the transformer's output container: "default", "pandas" or "polars"."""
        for transformer in (self.transformer, getattr(self, "transformer_", self.transformer)):
            transformer.set_output(transform=transform)
        return self

    def _select_training_rows(
        self, layout: Layout, table: Table, y: StepsLike | None
    ) -> tuple[Table, StepsLike | None, np.ndarray | None]:
        """Return the transformer's X and y and, unless they hold all steps, a mask of those."""
        if y is None or layout.kind == "rows":
            return table, y, None
        classes, labels = read_step_labels(y, layout, table.shape[1], self.missing_label)
        labelled = labels != MISSING
        if labelled.all():
            return table, classes[labels], None
        if any(map(_needs_labels, [self.transformer, *self.transformer.get_params().values()])):
            return take_masked_rows(table, labelled), classes[labels[labelled]], labelled
        return table, None, None

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.transformer)
        tags.input_tags = inner.input_tags
        tags.target_tags = inner.target_tags
        tags.transformer_tags = inner.transformer_tags or tags.transformer_tags
        return tags


def _needs_labels(part: object) -> bool:
    # SelectKBest and similar selectors don't declare it, since a custom score_func may not use y.
    return isinstance(part, BaseEstimator) and (
        get_tags(part).target_tags.required or hasattr(part, "score_func")
    )


def _densify_table(table: Table) -> np.ndarray:
    return np.asarray(table.toarray() if sparse.issparse(table) else table)


def _merge_rows(inside: Table, outside: Table, mask: np.ndarray) -> Table:
    """Return the table with the rows `inside` where `mask` is true, and `outside` elsewhere."""
    rows = np.where(mask, mask.cumsum(), mask.sum() + (~mask).cumsum()) - 1
    if wrap_frame(inside) is None:
        return np.concatenate([_densify_table(inside), _densify_table(outside)])[rows]
    return concatenate_frames([inside, outside])[rows].to_native()


def _restore_layout(table: Table, layout: Layout) -> Table:
    if layout.kind == "rows":
        return table
    frame = wrap_frame(table)
    if frame is None or layout.kind == "dense":
        values = _densify_table(table)
        if layout.padded and values.dtype.kind != "f":
            values = values.astype(float if values.dtype.kind in "biu" else object)
        return layout.restore_layout(values, np.nan)
    if layout.padded:
        is_real = layout.is_real()
        frame = append_null_row(frame)[np.where(is_real, is_real.cumsum() - 1, len(frame))]
    with_padding, table = Layout(layout.kind, layout.widths, layout.widths), frame.to_native()
    if frame.implementation.is_pandas():
        table = table.set_axis(with_padding.get_step_indices())
    parts = split_rows(table, with_padding.offsets)
    return parts if layout.kind == "list" else np.fromiter(parts, object, len(parts))
