"""
From a table to a list of runs to review
========================================

ExtraSensory's users said, minute by minute, whether they were lying, sitting, standing or walking,
while their phones and watches recorded. This audits those reports straight from the table, prints
the runs to review first, and plots two of them. There are no clean labels, and nine features
separate the postures only weakly. So the audit identifies no error and changes no label: the list
shows where the sensors and the reports disagree, and a person must decide.

Run it with the directory that holds ``extrasensory/``::

    python examples/real_relabel.py DATA_DIRECTORY

.. image:: /images/relabel.png

The data are from ExtraSensory, by Vaizman, Ellis and Lanckriet (CC BY-NC-SA 4.0,
doi:10.1109/MPRV.2017.3971131). The labels are its users' own.
"""

# sphinx_gallery_thumbnail_path = "images/relabel.png"
import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from sktemporalnoise import TenorClassifier, audit_labels
from sktemporalnoise.compose import LongFormatClassifier
from sktemporalnoise.inspection import LabelAuditDisplay

POSTURES = {
    "label:LYING_DOWN": "lying",
    "label:SITTING": "sitting",
    "label:OR_standing": "standing",
    "label:FIX_walking": "walking",
}
LOG_FEATURES = {
    "raw_acc:magnitude_stats:std": "phone motion",
    "proc_gyro:magnitude_stats:mean": "phone rotation",
    "watch_acceleration:magnitude_stats:std": "wrist motion",
}
LINEAR_FEATURES = {
    "raw_acc:3d:mean_z": "phone tilt",
    "raw_acc:magnitude_spectrum:spectral_entropy": "phone motion entropy",
    "raw_acc:magnitude_autocorrelation:normalized_ac": "phone rhythm",
    "audio_naive:mfcc0:std": "sound variation",
    "audio_properties:max_abs_value": "loudness",
    "discrete:battery_state:is_unplugged": "unplugged",
}


def read_table(directory):
    """Return a row for each user and minute, and the posture reported, if one of the four."""
    paths = sorted(directory.glob("extrasensory/*.csv.gz"))
    if not paths:
        raise SystemExit(f"{directory} has no extrasensory/*.csv.gz.")
    raw = pd.concat({path.name[:8]: pd.read_csv(path) for path in paths}, names=["user", None])
    timestamps = pd.to_datetime(raw["timestamp"], unit="s", utc=True)
    table = np.log(raw[list(LOG_FEATURES)].clip(lower=1e-4)).join(raw[list(LINEAR_FEATURES)])
    table = table.rename(columns=LOG_FEATURES | LINEAR_FEATURES)
    table["time"] = timestamps.dt.tz_convert("America/Los_Angeles")
    # The hour separates lying from sitting, and the time column itself is never a feature.
    phase = 2 * np.pi * (table["time"].dt.hour + table["time"].dt.minute / 60) / 24
    table["cos"], table["sin"] = np.cos(phase), np.sin(phase)
    reports = raw[list(POSTURES)].rename(columns=POSTURES) == 1
    return table.reset_index("user"), reports.idxmax(axis=1).where(reports.any(axis=1))


def main():
    parser = argparse.ArgumentParser(description="List the posture reports to check first.")
    parser.add_argument("directory", type=Path, help="the directory that holds extrasensory/")
    parser.add_argument("--output", default="relabel.png", help="the figure's path")
    args = parser.parse_args()
    table, posture = read_table(args.directory)

    impute = make_column_transformer(
        (SimpleImputer(strategy="median"), [*LOG_FEATURES.values(), *LINEAR_FEATURES.values()]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    classifier = LongFormatClassifier(
        TenorClassifier(period="1D"), sequence="user", time="time", max_gap="30min"
    )
    audit = audit_labels(
        table, posture, estimator=make_pipeline(impute, classifier), random_state=0, verbose=True
    )
    users = audit.to_frame("sequences")[["sequence", "id"]]
    runs = pd.DataFrame(audit.select_for_review(n_steps=1500)).merge(users, how="left")
    print(audit, end="\n\n")
    print(runs.head(10).round({"probability": 2}).to_string(index=False))

    figure, axes = plt.subplots(2, figsize=(9, 7), layout="constrained")
    for run, ax in zip(runs.itertuples(), axes, strict=False):
        display = LabelAuditDisplay.from_audit(
            audit,
            table,
            sequence=run.sequence,
            steps=slice(max(run.start - 120, 0), run.stop + 120),
            features=["phone motion", "phone tilt", "loudness"],
            ax=ax,
        )
        display.axes_[0].set_title(f"Run {run.Index + 1}: user {run.id}")
    figure.savefig(args.output, dpi=80)


if __name__ == "__main__":
    main()
