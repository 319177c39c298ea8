"""What an audit found, arranged for the person who reviews it."""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path

import numpy as np
lazy import pandas as pd

from .._data import MISSING
from .._noise_model import NoiseFunction, sum_by_index
from .._utils import Interval, StepsArray, StepsLike, StrOptions, validate_params
from ._findings import Findings
from ._report import render_report, render_summary
from ._runs import make_records, merge_runs, select_runs
from ._steps import AuditedSteps

_RUNS_IN_SUMMARY = 5
# For review, a label that the classifier disputes counts as about as likely wrong as right.
_DISPUTED_ERROR_PROBA = 0.4
# Runs for review are formed from the most uncertain steps, this many times the budget.
_POOL_FACTOR = 4


@dataclass(frozen=True, eq=False, repr=False)
class LabelAudit:
    """Which labels are wrong, when, and what they should be. `audit_labels` makes one.

    Sequences and steps are counted from 0, as they index `y`. For a long table, they are counted
    in the order of the ids and times, and :meth:`to_frame` gives the rows.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The distinct labels, sorted.
    labels : ndarray of shape (n_sequences, n_steps), or list of arrays
        The most probable true label of each step, in the layout of `y` without its annotator axis.
        Missing labels are filled in, and padding is masked.
    proba : ndarray of shape (n_sequences, n_steps, n_classes), or list of arrays
        The probability of each true class, given the features and the labels; NaN at padding.
    doubt : ndarray of shape (n_sequences, n_steps), or list of arrays
        The probability that the given label is wrong; NaN where there is none. With several
        annotators, the given label is their plurality.
    unchecked : ndarray of shape (n_sequences, n_steps), or list of arrays
        Whether the label could not be assessed, and so was kept: no evidence identifies errors in
        its class or settles a disagreement with the classifier, or its recording is unusual.
    error_rate_bounds : tuple of two floats
        The expected share of wrong labels, and the share if every disagreement with the classifier
        were the label's fault too. Neither includes a mistake that the features predict.
    offsets : ndarray of shape (n_sequences,)
        By how many steps each sequence's labels were late, on average over its annotators.
    suspects : structured ndarray of shape (n_suspects,)
        The steps whose label was changed, most doubtful first. The fields are `sequence`, `step`,
        `given`, `suggested` and `probability`, which is that of the given label being wrong.
    runs : structured ndarray of shape (n_runs,)
        Neighbouring suspects with the same given and suggested labels, merged. The fields are
        `sequence`, `start`, `stop` (one past the last step), `given`, `suggested` and the steps'
        mean `probability`. The run that is expected to hold the most wrong labels comes first.
    quality : ndarray of shape (n_sequences,)
        The expected share of each sequence's labels that are right; NaN if it has none.
    noise_function : NoiseFunction
        How the probability of a wrong label varies with time.
    noise_functions : dict of NoiseFunction
        The same for each annotator, by name; empty if there are none.

    See Also
    --------
    sktemporalnoise.inspection.LabelAuditDisplay : Draw one audited sequence.
    """

    _steps: AuditedSteps
    _findings: Findings

    @property
    def classes(self) -> np.ndarray:
        return self._steps.classes

    @cached_property
    def labels(self) -> StepsArray:
        return self._steps.restore_layout(self.classes[self._repaired])

    @cached_property
    def proba(self) -> StepsArray:
        return self._steps.restore_layout(self._findings.posterior, np.nan)

    @cached_property
    def doubt(self) -> StepsArray:
        return self._steps.restore_layout(self._doubt, np.nan)

    @cached_property
    def unchecked(self) -> StepsArray:
        return self._steps.restore_layout(self._findings.unchecked, False)

    @cached_property
    def error_rate_bounds(self) -> tuple[float, float]:
        steps, predicted = self._steps, self._findings.predicted
        disagrees = (predicted != steps.labels) & (predicted != MISSING) & ~steps.trusted
        return float(np.nanmean(self._doubt)), float(np.nanmean(np.maximum(self._doubt, disagrees)))

    @property
    def offsets(self) -> np.ndarray:
        return self._findings.offsets

    @cached_property
    def suspects(self) -> np.ndarray:
        return self._changes[np.argsort(-self._changes["probability"], kind="stable")]

    @cached_property
    def runs(self) -> np.ndarray:
        runs = merge_runs(self._changes)[0]
        expected_errors = (runs["stop"] - runs["start"]) * runs["probability"]
        return np.asarray(runs[np.argsort(-expected_errors, kind="stable")])

    @cached_property
    def quality(self) -> np.ndarray:
        sequences, size = self._steps.layout.get_sequence_indices(), len(self._steps.layout.lengths)
        n_wrong = np.bincount(sequences, np.nan_to_num(self._doubt), size)
        n_labels = np.bincount(sequences, self._steps.labels != MISSING, size)
        return np.asarray(1 - n_wrong / np.where(n_labels, n_labels, np.nan))

    @property
    def noise_function(self) -> NoiseFunction:
        return self._findings.noise_function

    @property
    def noise_functions(self) -> dict[Hashable, NoiseFunction]:
        return self._findings.noise_functions

    @validate_params(
        {"n_steps": [Interval(Integral, 1, None, closed="left")]},
        prefer_skip_nested_validation=True,
    )
    def select_for_review(self, n_steps: int) -> np.ndarray:
        """Choose the runs whose verification is expected to remove the most errors.

        These are the runs where the audit is uncertain, or keeps a label that the classifier
        disputes. Of a long run only the middle is chosen, since a second audit with the verified
        labels as `trusted` extends them to the rest.

        Parameters
        ----------
        n_steps : int
            The budget: the most steps in all runs together.

        Returns
        -------
        runs : structured ndarray of shape (n_runs,)
            With the fields of `runs`, the most useful first. `suggested` is the most probable
            class other than the given one.
        """
        steps, posterior = self._steps, self._findings.posterior
        candidates = np.flatnonzero((steps.labels != MISSING) & ~steps.trusted)
        alternatives = np.where(self._is_given, -1, posterior).argmax(axis=1)
        predicted = self._findings.predicted[candidates]
        is_disputed = (predicted != self._repaired[candidates]) & (predicted != MISSING)
        uncertainty = 1 - posterior[candidates].max(axis=1) + _DISPUTED_ERROR_PROBA * is_disputed
        # Cutting at the steps that are nearly certain keeps them out of the runs around them.
        pool = np.sort(uncertainty)[::-1][: _POOL_FACTOR * n_steps]
        is_uncertain = uncertainty >= pool.min(initial=1)
        runs, run_index = merge_runs(self._describe_steps(candidates[is_uncertain], alternatives))
        return select_runs(runs, np.bincount(run_index, uncertainty[is_uncertain]), n_steps)

    @validate_params(
        {"kind": [StrOptions({"suspects", "runs", "sequences", "annotators"})]},
        prefer_skip_nested_validation=True,
    )
    def to_frame(self, kind: str = "suspects") -> pd.DataFrame:
        """Return the findings as a pandas data frame, with the most doubtful first.

        Parameters
        ----------
        kind : {"suspects", "runs", "sequences", "annotators"}, default="suspects"
            What each row describes. A sequence has its `quality` and `n_suspects`. An annotator has
            `n_labels`, the expected `error_rate`, a `recall_<class>` for each class, and the `lag`
            in steps behind the other annotators and the classifier.

        Returns
        -------
        frame : pandas.DataFrame
            The fields of the attribute of that name. Where the audit had them, there are also the
            `group` and the `time` (for runs, `first_time` and `last_time`). A long table adds the
            sequence's `id`, and a suspect's `row`, which is its position in the table.
        """
        if kind == "annotators":
            return pd.DataFrame(self._annotator_records)
        steps = self._steps
        records = self._sequence_records if kind == "sequences" else getattr(self, kind)
        frame, offset = pd.DataFrame(records), steps.layout.offsets[records["sequence"]]
        if steps.group_names is not None:
            frame.insert(0, "group", steps.group_names[records["sequence"]])
        if steps.table is not None and steps.table.ids is not None:
            frame.insert(0, "id", steps.table.ids[records["sequence"]])
        if steps.times is not None and kind == "suspects":
            frame["time"] = steps.times[offset + records["step"]]
        if steps.times is not None and kind == "runs":
            frame["first_time"] = steps.times[offset + records["start"]]
            frame["last_time"] = steps.times[offset + records["stop"] - 1]
        if steps.table is not None and kind == "suspects":
            frame["row"] = steps.table.rows[offset + records["step"]]
        return frame

    def to_html(self, path: str | os.PathLike[str], X: StepsLike | None = None) -> None:
        """Write a report as one self-contained page.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        X : array-like, list of arrays or long table, default=None
            The audited features, to draw above the runs with the most errors.
        """
        Path(path).write_text(render_report(self, X), encoding="utf-8")

    def summary(self) -> str:
        """Describe the findings in a few lines of text, as printing the audit does."""
        n_steps, n_labels = len(self._doubt), int((self._steps.labels != MISSING).sum())
        rate, (lower, upper) = self.noise_function.flip_rate(), self.error_rate_bounds
        lines = [
            f"Audit of {n_labels:,} labels in {_format_count(len(self.quality), 'sequence')}",
            f"Expected to be wrong: {lower:.1%}, or up to {upper:.1%} if the classifier is right",
            f"Changed: {len(self.suspects):,} ({len(self.suspects) / n_labels:.1%}), "
            f"in {_format_count(len(self.runs), 'run')}",
            f"Kept unchecked: {self._findings.unchecked.sum():,}",
        ]
        if n_steps > n_labels:
            lines.append(f"Missing, and filled in: {n_steps - n_labels:,}")
        if n_shifted := int(np.count_nonzero(self.offsets)):
            lines.append(f"Shifted in time: {_format_count(n_shifted, 'sequence')}")
        lines.append("Flip rate of each true class, from its lowest to its highest over time:")
        for label, low, high in zip(self.classes, rate.min(axis=0), rate.max(axis=0), strict=True):
            lines.append(f"  {label}: {low:.1%} to {high:.1%}")
        if len(self.runs):
            lines.append("Runs to review first:")
        for sequence, start, stop, given, suggested, probability in self.runs[:_RUNS_IN_SUMMARY]:
            lines.append(
                f"  sequence {sequence}, steps {start}:{stop}, {given} -> {suggested} "
                f"(probability {probability:.2f})"
            )
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return render_summary(self)

    @property
    def _is_given(self) -> np.ndarray:
        return np.asarray(self._steps.labels[:, None] == np.arange(len(self.classes)))

    @cached_property
    def _doubt(self) -> np.ndarray:
        # One minus the given label's probability would lose the small doubts to rounding.
        doubt = self._findings.posterior.sum(axis=1, where=~self._is_given).clip(max=1)
        return np.where(self._steps.labels != MISSING, doubt, np.nan)

    @cached_property
    def _repaired(self) -> np.ndarray:
        """The index of each step's most probable class. A tie goes to the given label."""
        posterior = self._findings.posterior
        is_kept = posterior.sum(axis=1, where=self._is_given) >= posterior.max(axis=1)
        return np.where(is_kept, self._steps.labels, posterior.argmax(axis=1))

    @cached_property
    def _changes(self) -> np.ndarray:
        given = self._steps.labels
        changed = np.flatnonzero((given != MISSING) & (given != self._repaired))
        return self._describe_steps(changed, self._repaired)

    @property
    def _sequence_records(self) -> np.ndarray:
        order = np.argsort(self.quality, kind="stable")
        n_suspects = np.bincount(self._changes["sequence"], minlength=len(order))
        return make_records(
            sequence=order, quality=self.quality[order], n_suspects=n_suspects[order]
        )

    @cached_property
    def _annotator_records(self) -> np.ndarray:
        annotations = self._steps.annotations
        if annotations is None:
            raise ValueError(
                "kind='annotators' needs an audit with annotators=, or with annotator columns in y."
            )
        size, posterior = len(annotations.names), self._findings.posterior[annotations.steps]
        correct = posterior * np.eye(len(self.classes))[annotations.labels]
        totals, hits = (sum_by_index(p, annotations.annotators, size) for p in (posterior, correct))
        with np.errstate(invalid="ignore"):
            error_rate = 1 - hits.sum(axis=1) / totals.sum(axis=1)
            recalls = hits / np.where(totals < 1, np.nan, totals)
        return make_records(
            annotator=annotations.names,
            n_labels=np.bincount(annotations.annotators, minlength=size),
            error_rate=error_rate,
            **{f"recall_{label}": recalls[:, k] for k, label in enumerate(self.classes)},
            lag=self._findings.lags,
        )[np.argsort(-error_rate, kind="stable")]

    def _describe_steps(self, indices: np.ndarray, suggested: np.ndarray) -> np.ndarray:
        """Return records with the fields of `suspects`."""
        sequences = self._steps.layout.find_sequences(indices)
        return make_records(
            sequence=sequences,
            step=indices - self._steps.layout.offsets[sequences],
            given=self.classes[self._steps.labels[indices]],
            suggested=self.classes[suggested[indices]],
            probability=self._doubt[indices],
        )


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
