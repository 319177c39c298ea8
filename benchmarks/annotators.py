"""Compare the default audit with cleanlab on real annotators' labels.

python benchmarks/annotators.py repair FILE.npz ... [--annotators 1 2 3]
python benchmarks/annotators.py review FILE.npz ...

A file has the recordings concatenated: `X` (n_steps, n_features), `annotations` (n_steps,
n_annotators; class indices, or -1), `lengths`, one `subject` for each recording, and optionally a
`reference` label for each step. Without one, the annotators who are not used vote on it.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from _report import format_rst_table
from cleanlab.filter import find_label_issues
from cleanlab.multiannotator import get_label_quality_multiannotator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from sktemporalnoise import audit_labels

REVIEW_SHARE, REVIEW_BLOCK_STEPS = 0.02, 10


@dataclass
class Recordings:
    """Concatenated recordings, each labelled by randomly chosen annotators."""

    X: np.ndarray
    labels: np.ndarray
    reference: np.ndarray
    index: np.ndarray  # each step's recording
    subjects: np.ndarray

    def split_steps(self, values):
        return np.split(values, np.flatnonzero(np.diff(self.index)) + 1)

    def run_audit(self, seed, is_verified=None):
        """Audit the labels, with the reference as a trusted annotator where `is_verified`."""
        labels, trusted = self.labels, None
        if is_verified is not None:
            labels = np.column_stack([labels, np.where(is_verified, self.reference, -1)])
            trusted = self.split_steps(np.column_stack([self.labels < -1, labels[:, -1] >= 0]))
        X, y = self.split_steps(self.X), self.split_steps(labels)
        options = {"groups": self.subjects, "missing_label": -1, "random_state": seed}
        return audit_labels(X, y, trusted=trusted, **options)

    def compute_error_rate(self, labels):
        return 100 * np.mean((labels != self.reference)[self.reference >= 0])


def count_labels(labels, n_classes):
    return np.column_stack([(labels == label).sum(axis=1) for label in range(n_classes)])


def read_recordings(path, n_annotators, rng):
    """Keep the steps that have a label from `n_annotators` annotators, chosen per recording."""
    file = dict(np.load(path))
    labels = file["annotations"].astype(int)
    index = np.arange(len(file["lengths"])).repeat(file["lengths"])
    is_present = pd.DataFrame(labels >= 0).groupby(index).any().to_numpy()
    ranks = (rng.random(is_present.shape) - is_present).argsort(axis=1).argsort(axis=1)
    is_chosen = (ranks < n_annotators)[index]
    votes = count_labels(np.where(is_chosen, -1, labels), labels.max() + 1)
    is_unique = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) == 1
    reference = file.get("reference", np.where(is_unique, votes.argmax(axis=1), -1))
    labels = np.where(is_chosen, labels, -1)
    kept = (labels >= 0).any(axis=1)
    X = file["X"].astype(np.float32)
    return Recordings(X[kept], labels[kept], reference[kept], index[kept], file["subject"])


def run_cleanlab(data, rng):
    """Return the vote, its out-of-fold probability under boosted trees, and cleanlab's labels."""
    votes = count_labels(data.labels, data.labels.max() + 1)
    vote = (votes + rng.random(votes.shape) * (votes > 0) / 2).argmax(axis=1)
    recordings = pd.DataFrame(data.X).groupby(data.index)
    means = [recordings.rolling(n, min_periods=1, center=True).mean() for n in (3, 9)]
    proba = cross_val_predict(
        HistGradientBoostingClassifier(
            max_iter=60, max_bins=63, l2_regularization=1, early_stopping=False
        ),
        np.hstack([data.X, *means]),
        vote,
        groups=data.subjects[data.index],
        cv=GroupKFold(5),
        method="predict_proba",
    )
    if votes.sum(axis=1).max() == 1:
        repaired = np.where(find_label_issues(vote, proba, n_jobs=1), proba.argmax(axis=1), vote)
    else:
        table = pd.DataFrame(data.labels).where(data.labels >= 0).dropna(axis=1, how="all")
        details = {"return_detailed_quality": False, "return_annotator_stats": False}
        result = get_label_quality_multiannotator(table, proba, verbose=False, **details)
        repaired = result["label_quality"]["consensus_label"].to_numpy()
    return vote, proba[np.arange(len(vote)), vote], repaired


def measure_repair(data, seed):
    start = time.process_time()
    audit = data.run_audit(seed)
    middle = time.process_time()
    vote, peer_proba, peer_labels = run_cleanlab(data, np.random.default_rng(seed))
    end, is_scored = time.process_time(), data.reference >= 0
    is_wrong = (vote != data.reference)[is_scored]
    proba = np.concatenate(audit.proba)[np.arange(len(vote)), vote]
    return {
        "Wrong, %: vote": data.compute_error_rate(vote),
        "cleanlab": data.compute_error_rate(peer_labels),
        "audit": data.compute_error_rate(np.concatenate(audit.labels)),
        "AP, %: cleanlab": 100 * average_precision_score(is_wrong, -peer_proba[is_scored]),
        "AP: audit": 100 * average_precision_score(is_wrong, -proba[is_scored]),
        "CPU s: cleanlab": end - middle,
        "CPU s: audit": middle - start,
    }


def measure_review(data, seed):
    """Return the errors that remain after verifying some steps and auditing again."""
    rng, n_steps = np.random.default_rng(seed), len(data.X)
    audit, budget = data.run_audit(seed), int(REVIEW_SHARE * n_steps)
    selected = np.zeros(n_steps, dtype=bool)
    recordings = data.split_steps(selected)
    for run in audit.select_for_review(budget):
        recordings[run["sequence"]][run["start"] : run["stop"]] = True
    priorities = {
        "Random blocks": rng.random(n_steps)[np.arange(n_steps) // REVIEW_BLOCK_STEPS],
        "cleanlab's ranking": run_cleanlab(data, rng)[1],
    }
    masks = {name: values.argsort().argsort() < budget for name, values in priorities.items()}
    return {"No review": data.compute_error_rate(np.concatenate(audit.labels))} | {
        name: data.compute_error_rate(np.concatenate(data.run_audit(seed, mask).labels))
        for name, mask in (masks | {"select_for_review": selected}).items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["repair", "review"])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--annotators", nargs="+", type=int, default=[1])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    measure, rows = {"repair": measure_repair, "review": measure_review}[args.command], []
    read_recordings(args.files[0], 1, np.random.default_rng(0)).run_audit(0)  # Loads the kernels.
    for path in args.files:
        for count in args.annotators:
            if count <= np.load(path)["annotations"].shape[1]:
                means = pd.DataFrame(
                    measure(read_recordings(path, count, np.random.default_rng(seed)), seed)
                    for seed in range(args.seeds)
                ).mean()
                rows.append([path.stem, str(count), *(f"{value:.1f}" for value in means)])
    header = ["Data", "Annotators", *means.index]
    print(format_rst_table(f"The mean of {args.seeds} seeds", [header, *rows]))


if __name__ == "__main__":
    main()
