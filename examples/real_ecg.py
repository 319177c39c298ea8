"""
Segment real ECGs despite wrong labels
======================================

A hidden Markov model on wavelet features splits each heartbeat into the P wave, the QRS complex,
the T wave and the baseline. For each record it trains on the first half of the beats that an expert
marked, and is scored against the expert on the second half. The training labels are the expert's,
or wrong in one of three ways: flipped at random, with shifted boundaries, or as an automatic
delineator gave them. The comparison follows Frénay's talk "Tell me What Label Noise is and I will
Tell you how to Dispose of it".

Run it with the directory that holds ``qtdb/``::

    python examples/real_ecg.py DATA_DIRECTORY

.. image:: /images/ecg.png

The data are from the QT Database, by Laguna, Mark, Goldberger and Moody, on PhysioNet (ODC-By 1.0,
doi:10.13026/C24K53).
"""

# sphinx_gallery_thumbnail_path = "images/ecg.png"
import argparse
import re
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import wfdb
from wfdb.io.annotation import is_qrs

from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.preprocessing import WaveletFeatures

# The baseline between P and QRS is a state of its own, so that the chain knows what comes next.
# The expert seldom marked where T begins, so T runs from the end of QRS.
P, PQ, QRS, T, BASELINE = range(5)
UNLABELLED = -1
SUCCESSORS = {P: [PQ, QRS], PQ: [QRS], QRS: [T], T: [BASELINE, P], BASELINE: [P, QRS]}
METHODS = {
    "supervised": {"noise_model": None},
    "Baum-Welch": {"noise_model": "baum_welch"},
    "noise-tolerant, as in the talk": {"feature_weight": 1, "error_persistence": 0},
    "noise-tolerant, by default": {},
}


def read_labels(path, n_steps):
    """Convert the first lead's annotations, such as "(p)(N)t)", to a label for each step."""
    annotations = wfdb.read_annotations(path, label_fields=["symbol", "label_store"])
    # Every beat code marks a QRS peak: "A", "V" and "B" as well as "N".
    is_beat = np.isin(annotations.label_store, np.flatnonzero(is_qrs))
    symbols = np.where(is_beat, "N", annotations.symbol)[annotations.chan == 0]
    text, steps = "".join(symbols), annotations.sample[annotations.chan == 0]
    labels = np.full(n_steps, UNLABELLED)
    beats = np.flatnonzero(symbols == "N")
    max_beat_steps = 1.5 * np.median(np.diff(steps[beats]))
    end, last_onset = 0, -np.inf
    for beat in re.finditer(r"(\(p\))?(\(N\))(\(?t+\)(?:t\))?)?", text):
        onset, offset = steps[beat.start(2)], steps[beat.end(2) - 1]
        # A longer gap holds beats that were not marked.
        if onset - last_onset < max_beat_steps:
            labels[end:onset] = BASELINE
        if beat[1]:
            labels[steps[beat.start(1)] : onset] = P
            labels[steps[beat.end(1) - 1] : onset] = PQ
        end, last_onset = steps[beat.end() - 1], onset
        labels[onset:offset], labels[offset:end] = QRS, T
    return labels


def read_record(stem):
    """Return the signal, its features, and the expert's and the delineator's labels."""
    signal = wfdb.read_record(stem, layout="uniform").signals.values
    features = WaveletFeatures().fit_transform(signal[None])[0]
    return signal, features, *(read_labels(f"{stem}.{by}", len(signal)) for by in ("q1c", "pu"))


def split_in_halves(expert):
    """Return the steps to train on and to test on, each as a list of contiguous segments."""
    parts = np.array_split(np.flatnonzero(expert != UNLABELLED), 2)
    return [np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1) for steps in parts]


def flip_labels(labels, rng, rate=0.3):
    """Replace a share of the labels by another of the record's classes."""
    classes = np.unique(labels[labels != UNLABELLED])
    other = np.searchsorted(classes, labels) + rng.integers(1, len(classes), len(labels))
    return np.where(rng.random(len(labels)) < rate, classes[other % len(classes)], labels)


def shift_boundaries(labels, rng, deviation=10):
    """Move each boundary by a normal number of steps; 10 steps are 40 ms."""
    starts = np.flatnonzero(np.diff(labels)) + 1
    moved = np.sort(starts + rng.normal(0, deviation, len(starts)))
    return labels[np.r_[0, starts]][np.searchsorted(moved, np.arange(len(labels)))]


def predict_segments(features, labels, train, test, **params):
    """Fit on some segments, and return the labels predicted for the others."""
    y = [labels[steps] for steps in train]
    classes = set(np.concatenate(y)) - {UNLABELLED}
    hmm = NoiseTolerantHMM(
        allowed_transitions={state: classes.intersection(SUCCESSORS[state]) for state in classes},
        missing_label=UNLABELLED,
        **params,
    )
    hmm.fit([features[steps] for steps in train], y)
    return np.concatenate(hmm.predict([features[steps] for steps in test]))


def merge_baselines(labels):
    """Merge the two baseline states."""
    return np.where(labels == PQ, BASELINE, labels)


def compare_methods(stem, rng):
    """Yield the accuracy on one record of each method, under each kind of error."""
    _, features, expert, automatic = read_record(stem)
    train, test = split_in_halves(expert)
    errors = {
        "none": expert,
        "30% flipped": flip_labels(expert, rng),
        "shifted": shift_boundaries(expert, rng),
        "delineator's": automatic,
    }
    for (error, labels), (method, params) in product(errors.items(), METHODS.items()):
        predicted = predict_segments(features, labels, train, test, **params)
        accuracy = np.mean(
            merge_baselines(predicted) == merge_baselines(expert[np.concatenate(test)])
        )
        yield {"errors": error, "method": method, "accuracy": 100 * accuracy}


def plot_results(stem, table, rng):
    """Show some test beats as the expert and the model segment them, above the table."""
    signal, features, expert, _ = read_record(stem)
    train, test = split_in_halves(expert)
    steps = test[0][:700]
    _, (top, bottom) = plt.subplots(2, figsize=(9, 5.5), layout="constrained")
    seconds, lead = (steps - steps[0]) / 250, signal[steps, 0]
    top.plot(seconds, lead, color="black", linewidth=1)
    predicted = predict_segments(features, flip_labels(expert, rng), train, test)[: len(steps)]
    for wave, name, color in [(P, "P", "C4"), (QRS, "QRS", "C5"), (T, "T", "C9")]:
        style = {"color": color, "alpha": 0.4, "lw": 0, "transform": top.get_xaxis_transform()}
        top.fill_between(seconds, 0.51, 1, where=expert[steps] == wave, label=name, **style)
        top.fill_between(seconds, 0, 0.49, where=predicted == wave, **style)
    top.set(xlabel="seconds", ylabel="mV", title="The expert, above a model trained on 30% flips")
    table.plot.bar(ax=bottom, rot=0, ylim=(70, 100))
    bottom.set(xlabel="errors in the training labels", ylabel="agreement with the expert (%)")
    for ax in (top, bottom):
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Segment real ECGs despite wrong labels.")
    parser.add_argument("data_directory", type=Path)
    directory = parser.parse_args().data_directory / "qtdb"
    stems = [directory / name for name in (directory / "RECORDS").read_text().split()]
    rng = np.random.default_rng(0)
    results = pd.DataFrame(row for stem in stems for row in compare_methods(stem, rng))
    table = results.pivot_table("accuracy", "errors", "method", sort=False)
    print(table.round(1).to_string())
    plot_results(stems[0], table, rng)
    plt.show()
