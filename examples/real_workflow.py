"""
From annotation exports to a report and corrected intervals
===========================================================

Fifteen people annotated two ten-minute recordings of laboratory work in ELAN or the MaD GUI. This
reads their exports and the wrist accelerometer's samples, audits the labels of three annotators,
and writes a report and one corrected list of intervals. The :ref:`guide <workflow>` explains each
step.

Run it with the directory that holds ``intervals/``::

    python examples/real_workflow.py DATA_DIRECTORY OUTPUT_DIRECTORY

The data are by Hoelzemann, Bock and Van Laerhoven (CC BY-NC-SA 4.0,
doi:10.1109/PerComWorkshops59983.2024.10503292). The labels are their participants'.
"""

import argparse
from pathlib import Path

import pandas as pd

from sktemporalnoise import TenorClassifier, audit_labels
from sktemporalnoise.compose import WindowedClassifier
from sktemporalnoise.preprocessing import WindowFeatures, extract_intervals, rasterize_intervals

SAMPLING_RATE = 50
ANNOTATORS = ["sbj_0", "sbj_1", "sbj_2"]


def read_export(directory, annotator, recording):
    """Return one annotator's intervals in seconds, from either tool."""
    (path,) = directory.glob(f"{annotator}_*_{recording}.*")
    if "elan" in path.name:
        table = pd.read_csv(path, sep="\t", usecols=[3, 5, 8], names=["start", "stop", "label"])
    else:
        table = pd.read_csv(path, usecols=[2, 3, 4], names=["start", "stop", "label"], header=0)
        table[["start", "stop"]] /= SAMPLING_RATE
        table["label"] = table["label"].str.strip("(',)")
    return table.assign(annotator=annotator)


parser = argparse.ArgumentParser()
parser.add_argument("data_directory", type=Path)
parser.add_argument("output_directory", type=Path, nargs="?", default=Path())
arguments = parser.parse_args()
directory = arguments.data_directory / "intervals"

X, y, times = [], [], []
for recording in ("0_10", "10_20"):
    path = directory / f"wetlab_{recording}.csv.gz"
    signal = pd.read_csv(path, usecols=[0, 3, 4, 5], names=["sample", "x", "y", "z"])
    intervals = pd.concat(read_export(directory, name, recording) for name in ANNOTATORS)
    times.append(signal.pop("sample") / SAMPLING_RATE)
    y.append(rasterize_intervals(intervals, times[-1], annotator="annotator", fill_value="idle"))
    X.append(signal)

model = WindowedClassifier(TenorClassifier(), WindowFeatures(100, 25, SAMPLING_RATE))
audit = audit_labels(X, y, estimator=model, times=times, random_state=0)
print(audit)

arguments.output_directory.mkdir(parents=True, exist_ok=True)
audit.to_html(arguments.output_directory / "audit.html", X)
corrected = extract_intervals(audit.labels, times).query("label != 'idle'")
corrected.to_csv(arguments.output_directory / "corrected_intervals.csv", index=False)
