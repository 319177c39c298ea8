"""The entry point of the audit: choose the source of out-of-fold scores, and run it."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._utils import (
    HasMethods,
    Seed,
    StepsLike,
    clone_with_seed,
    find_nested_params,
    make_generator,
    use_threads,
    validate_params,
)
from ..compose import WindowedClassifier
from ..model_selection._folds import SequenceBatch
from ._findings import Findings, infer_findings
from ._folds import find_unlearned_labels, split_steps
from ._novelty import read_numeric_features
from ._result import LabelAudit
from ._scores import read_pred_probs, score_folds
from ._steps import AuditedSteps, read_audited
lazy from ._windowed import audit_windows


@validate_params(
    {
        "estimator": [HasMethods(["fit", "predict_proba"]), None],
        "cv": ["cv_object"],
        "n_jobs": [Integral, None],
        "random_state": ["random_state", np.random.Generator],
        "verbose": ["verbose"],
    },
    prefer_skip_nested_validation=False,
)
def audit_labels(
    X: StepsLike | None,
    y: StepsLike,
    *,
    estimator: BaseEstimator | None = None,
    pred_probs: StepsLike | None = None,
    cv: object = 5,
    groups: ArrayLike | None = None,
    annotators: StepsLike | None = None,
    times: StepsLike | None = None,
    trusted: StepsLike | None = None,
    missing_label: object = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: bool = False,
) -> LabelAudit:
    """Find which labels are wrong, when, and what they should be.

    A classifier predicts each step out of fold, so that it can't have memorised the label. A label
    is changed only where the data identify the error: through features that separate the class,
    true labels that outlast errors, other annotators, or trusted labels. Elsewhere, disagreement
    with the classifier only ranks the label for review. See the :ref:`guide <repair>`.

    Parameters
    ----------
    X : array-like of shape (n_sequences, n_steps, n_features), list of arrays, or None
        The sequences. If the estimator is or ends in a
        :class:`~sktemporalnoise.compose.LongFormatClassifier`, the long table instead; the other
        inputs then have one entry for each row. With None, the labels are audited on their own, or
        against `pred_probs`.
    y : array-like of shape (n_sequences, n_steps) or (n_sequences, n_steps, n_annotators)
        The labels, or a list with each sequence's. Any may be missing. The columns of data frames
        name the annotators.
    estimator : classifier, default=None
        A classifier of sequences, whose `missing_label` and `period` apply, or any scikit-learn
        classifier of single steps. The default is a small bidirectional GRU.
    pred_probs : array-like of shape (n_sequences, n_steps, n_classes), default=None
        Out-of-fold probabilities from a model of your own, or a list with each sequence's, instead
        of an estimator. Columns follow the sorted labels.
    cv : int, cross-validation splitter or iterable of splits, default=5
        An int assigns the sequences, or the `groups`, to that many folds at random. With no groups,
        a sequence that holds a large share of the labels is first cut into contiguous blocks, so a
        single recording suffices. A splitter must hold out each sequence once.
    groups : array-like of shape (n_sequences,), default=None
        Each sequence's group, such as its subject. A group is held out whole.
    annotators : array-like of shape (n_sequences,) or shaped like y, default=None
        Who labelled each sequence or step, if `y` has one label for each step.
    times : array-like of shape (n_sequences, n_steps) or (n_steps,), default=None
        Each step's time, which the noise follows; by default, its index in the sequence.
    trusted : array-like of bool shaped like y, default=None
        Which labels are verified. They are never changed, and the models learn from them.
    missing_label : object, default=None
        A value that marks a missing label, beside NaN, None, `pd.NA` and masked entries.
    n_jobs : int, default=None
        The number of threads, and of an estimator's folds that are fitted in parallel. None means
        1, and -1 all processors. Results do not depend on it.
    random_state : int, Generator or RandomState, default=None
        Seeds the folds, and any `random_state` of the estimator that is None.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    audit : LabelAudit
        The repaired labels, the suspects and the noise.

    Examples
    --------
    >>> from sktemporalnoise import audit_labels
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> from sktemporalnoise.hmm import NoiseTolerantHMM
    >>> X, y = make_hmm_sequences(20, 50, 10, variance=0.1, random_state=0)
    >>> y[3, 10] = 1 - y[3, 10]
    >>> audit = audit_labels(X, y, estimator=NoiseTolerantHMM(), random_state=0)
    >>> audit.suspects[["sequence", "step"]].tolist()
    [(3, 10)]
    """
    if estimator is not None and (pred_probs is not None or X is None):
        raise ValueError(
            f"estimator={estimator!r} needs X, and excludes pred_probs. Leave the estimator out to "
            "audit against pred_probs, or with X=None."
        )
    rng = make_generator(random_state, "audit")
    batch = SequenceBatch(X, y, times, trusted, annotators, groups)
    if estimator is not None:
        estimator = clone_with_seed(estimator, rng)
        if missing_label is not None:
            keys = find_nested_params(estimator, "missing_label")
            estimator.set_params(**dict.fromkeys(keys, missing_label))

    def audit_batch(
        estimator: BaseEstimator | None, batch: SequenceBatch, steps: AuditedSteps
    ) -> Findings:
        scores, train, is_unlearned = None, None, np.zeros(len(steps.labels), dtype=bool)
        if pred_probs is not None:
            scores = read_pred_probs(pred_probs, steps)
        elif batch.X is not None:
            splits = split_steps(steps, 5 if cv is None else cv, rng)
            scores, train = score_folds(estimator, batch, steps, splits, rng, n_jobs, verbose)
            is_unlearned = find_unlearned_labels(steps, splits)
        features = read_numeric_features(batch.X, steps)
        return infer_findings(steps, scores, is_unlearned, features, train)

    steps = read_audited(estimator, batch, missing_label)
    with use_threads(n_jobs):
        if isinstance(estimator, WindowedClassifier):
            return LabelAudit(steps, audit_windows(estimator, batch, steps, audit_batch))
        return LabelAudit(steps, audit_batch(estimator, batch, steps))
