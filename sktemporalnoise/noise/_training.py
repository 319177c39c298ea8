"""Train a classifier on labels that are corrupted for the purpose."""

from dataclasses import replace
from typing import Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from .._data import flatten_steps, read_steps, read_trusted, require_target
from .._noise_model import NoiseFunction
from .._utils import (
    HasMethods,
    StepsArray,
    StepsLike,
    _fit_context,
    check_inner_method,
    delegate_attribute,
    get_final_estimator,
    get_final_step,
    get_missing_label,
    route_fit_params,
    unwrap_estimator,
    warn_caller,
)
from ._base import replace_labels
from ._temporal import TemporalLabelNoise


class NoisyTrainingClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Corrupt the training labels of a classifier, and no others.

    Given clean labels, cross-validation then trains on noisy folds and scores on clean ones, and a
    search can sweep the noise, as in ``{"noise__rate": [0, 0.1, 0.2]}``.

    Parameters
    ----------
    estimator : classifier
        A classifier of sequences or of rows, or a Pipeline or search that ends in one.
    noise : TemporalLabelNoise, BoundaryLabelNoise or NonUniformLabelNoise
        Or any estimator with ``fit_resample(X, y)``, which returns X and the noisy labels, or with
        ``fit_transform(y)``. Unless it has its own, it takes the estimator's `missing_label`.

    Attributes
    ----------
    estimator_ : classifier
        The clone of `estimator` that was fitted on the noisy labels.
    noise_ : estimator
        The fitted clone of `noise`. That of a TemporalLabelNoise has the true `noise_function_`.
    noise_function_ : NoiseFunction
        The classifier's estimate of the noise, if it makes one.
    classes_ : ndarray of shape (n_classes,)
        The classes that the classifier saw.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X has them.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> from sktemporalnoise.hmm import NoiseTolerantHMM
    >>> from sktemporalnoise.noise import NoisyTrainingClassifier, TemporalLabelNoise
    >>> X, y = make_hmm_sequences(30, 30, 10, persistence=0.9, random_state=0)
    >>> noise = TemporalLabelNoise("linear", rate=0.3, random_state=0)
    >>> model = NoisyTrainingClassifier(NoiseTolerantHMM(random_state=0), noise)
    >>> print(cross_val_score(model, X, y, cv=3).min() > 0.9)
    True
    """

    __metadata_request__fit = {"times": True, "trusted": True}

    _parameter_constraints: dict = {
        "estimator": [HasMethods(["fit", "predict"])],
        "noise": [HasMethods(["fit_resample"]), HasMethods(["fit_transform"])],
    }

    classes_ = delegate_attribute("estimator_", "classes_")
    n_features_in_ = delegate_attribute("estimator_", "n_features_in_")
    feature_names_in_ = delegate_attribute("estimator_", "feature_names_in_")

    def __init__(self, estimator: BaseEstimator, noise: BaseEstimator) -> None:
        self.estimator = estimator
        self.noise = noise

    @property
    def noise_function_(self) -> NoiseFunction:
        final = get_final_estimator(self.estimator_)
        estimate: NoiseFunction = final.noise_function_
        return estimate

    @_fit_context(prefer_skip_nested_validation=False)
    def fit(
        self,
        X: StepsLike,
        y: StepsLike,
        *,
        times: StepsLike | None = None,
        trusted: StepsLike | None = None,
        **params: object,
    ) -> Self:
        """Corrupt the labels, and fit the classifier on them.

        Parameters
        ----------
        X : array-like of shape (n_sequences, n_steps, n_features), list of arrays, or a table
            The features, as the classifier takes them.
        y : array-like of shape (n_sequences, n_steps) or (n_samples,), or list of arrays
            The clean labels.
        times : array-like shaped like y or of shape (n_steps,), default=None
            Each step's time. It goes to the noise and to the classifier, if they take it.
        trusted : array-like of bool shaped like y, default=None
            Labels that stay clean. The classifier is told which they are.
        **params : dict
            Passed to the classifier's `fit`. `annotators`, `groups` and `sample_weight` reach the
            last step of a Pipeline without a prefix. With metadata routing, each goes where it is
            requested.
        """
        require_target(self, y)
        noise = clone(self.noise)
        if noise.get_params().get("missing_label", False) is None:
            noise.set_params(missing_label=get_missing_label(self.estimator))
        X, noisy = _apply_noise(noise, X, y, times)
        if trusted is not None:
            noisy = _restore_trusted(X, y, noisy, trusted)
        params = self._route_params(params, times=times, trusted=trusted)
        self.estimator_ = clone(self.estimator).fit(X, noisy, **params)
        self.noise_ = noise
        return self

    def _route_params(self, params: dict[str, object], **consumed: object) -> dict[str, object]:
        """Return the arguments of the classifier's `fit`. It need not take those `consumed`."""
        if get_config()["enable_metadata_routing"]:
            return dict(process_routing(self, "fit", **params, **consumed).estimator.fit)
        final = get_final_step(self.estimator)[1]
        metadata = {name: consumed[name] for name in consumed if has_fit_parameter(final, name)}
        metadata |= {name: params.pop(name, None) for name in ("annotators", "sample_weight")}
        if not hasattr(self.estimator, "cv"):  # A search passes groups to its splitter.
            metadata["groups"] = params.pop("groups", None)
        return params | route_fit_params(self.estimator, **metadata)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router with which `fit` passes metadata on to the classifier."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def predict(self, X: StepsLike) -> StepsArray:
        """Return the fitted classifier's predictions, in the layout of X."""
        check_is_fitted(self)
        labels: StepsArray = self.estimator_.predict(X)
        return labels

    @available_if(check_inner_method("estimator", "predict_proba"))
    def predict_proba(self, X: StepsLike) -> StepsArray:
        """Return the fitted classifier's probabilities, in the layout of X."""
        check_is_fitted(self)
        proba: StepsArray = self.estimator_.predict_proba(X)
        return proba

    @available_if(check_inner_method("estimator", "decision_function"))
    def decision_function(self, X: StepsLike) -> StepsArray:
        """Return the fitted classifier's decision scores."""
        check_is_fitted(self)
        scores: StepsArray = self.estimator_.decision_function(X)
        return scores

    def score(self, X: StepsLike, y: StepsLike, sample_weight: StepsLike | None = None) -> float:
        """Return the classifier's accuracy over the labelled steps or rows. No noise is added."""
        check_is_fitted(self)
        final, X = unwrap_estimator(self.estimator_, X)
        return float(final.score(X, y, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        tags.non_deterministic = inner.non_deterministic
        if inner.classifier_tags is not None:
            tags.classifier_tags = replace(inner.classifier_tags, multi_label=False)
        if hasattr(self.noise, "fit_resample"):  # It reads X too.
            noise_tags = get_tags(self.noise).input_tags
            tags.input_tags.sparse &= noise_tags.sparse
            tags.input_tags.allow_nan &= noise_tags.allow_nan
        return tags


def _apply_noise(
    noise: BaseEstimator, X: StepsLike, y: StepsLike, times: StepsLike | None
) -> tuple[StepsLike, StepsLike]:
    if hasattr(noise, "fit_resample"):
        X, y = noise.fit_resample(X, y)
        return X, y
    if not isinstance(noise, TemporalLabelNoise):
        timed = times is not None and has_fit_parameter(noise, "times")
        return X, noise.fit_transform(y, **({"times": times} if timed else {}))
    layout, values = flatten_steps(y, "y")
    if layout.kind != "rows":
        return X, noise.fit_transform(y, times=times)
    if times is not None:
        times = flatten_steps(times, "times")[1][:, None]
    elif isinstance(noise.pattern, str) and noise.pattern != "constant":
        warn_caller(
            f"y is 1-D and there are no times, so the {noise.pattern!r} noise cannot change over "
            "time. Pass times= to fit or, for a long table, put NoisyTrainingClassifier inside "
            "LongFormatClassifier."
        )
    return X, np.asanyarray(noise.fit_transform(values[:, None], times=times))[:, 0]


def _restore_trusted(
    X: StepsLike, clean: StepsLike, noisy: StepsLike, trusted: StepsLike
) -> StepsArray:
    layout, (label_layout, values) = read_steps(X)[0], flatten_steps(clean, "y")
    real_steps = layout.split_padding(label_layout, np.arange(len(values)), "y")[0]
    indices = real_steps[read_trusted(trusted, layout)]
    indices = indices[~np.ma.getmaskarray(values)[indices]]
    return replace_labels(noisy, indices, np.asarray(values)[indices])
