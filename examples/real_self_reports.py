"""
When do people misreport their sleep?
=====================================

ExtraSensory's users said whether they were asleep while their phones and watches recorded. Appendix
E.2 of "Learning with Temporal Label Noise" finds, on 60 users, that the noise peaks where a report
changes. This looks at a few users in three ways. With the six in our sample, it finds:

1. **By hour of day, little.** Over five seeds, waking is reported as sleep between 2% and 9% of the
   time, and sleep as waking up to 12%, depending on the seed. The 90% band reaches 34%.
2. **In the paper's 50-minute windows, no peak.** The mean flip rate is 25%, near the change and
   away from it. With features from unrelated times, no noise is identified.
3. **Reported sleep is wider than predicted sleep.** A classifier fitted on the other users differs
   from 8% of all reports, but from 71% of those in the 25 minutes after "falling asleep" and 63% of
   those before "waking". Users may be reporting their time in bed, or the classifier may be slow.

This neither confirms the paper nor refutes it. It rests on 31 reported changes by five users, 17 of
them by one; the sixth never reported on sleep. There are no clean labels. And each window is placed
by the noisy label itself: the report flips at minute 0 by construction, so any classifier that is
unsure of the exact minute will disagree with it there, whether the report is right or wrong.

Run it with the directory that holds ``extrasensory/``::

    python examples/real_self_reports.py DATA_DIRECTORY

.. image:: /images/self_reports.png

The data are from ExtraSensory, by Vaizman, Ellis and Lanckriet (CC BY-NC-SA 4.0,
doi:10.1109/MPRV.2017.3971131). The labels are its users' own.
"""

# sphinx_gallery_thumbnail_path = "images/self_reports.png"
import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import LeaveOneGroupOut

from sktemporalnoise import TenorClassifier
from sktemporalnoise.inspection import NoiseFunctionDisplay, noise_function_band
from sktemporalnoise.model_selection import cross_val_predict_proba
from sktemporalnoise.preprocessing import sequences_from_frame

LOG_FEATURES = [
    "raw_acc:magnitude_stats:std",
    "proc_gyro:magnitude_stats:mean",
    "watch_acceleration:magnitude_stats:std",
]
LINEAR_FEATURES = [
    "raw_acc:3d:mean_z",
    "audio_naive:mfcc0:std",
    "audio_properties:max_abs_value",
    "discrete:app_state:is_active",
    "discrete:battery_state:is_unplugged",
]
MINUTES = np.arange(-25, 25)  # The paper's window. The new report starts at minute 0.
N_SEEDS = 5


def read_recordings(directory):
    """Return the recorded segments that have sleep reports: X, y, times and users."""
    paths = sorted(directory.glob("extrasensory/*.csv.gz"))
    if not paths:
        raise SystemExit(f"{directory} has no extrasensory/*.csv.gz.")
    raw = pd.concat({path.name[:8]: pd.read_csv(path) for path in paths}, names=["user", None])
    raw = raw.groupby("user").filter(lambda rows: rows["label:SLEEPING"].notna().any())
    table = np.log(raw[LOG_FEATURES].clip(lower=1e-4)).join(raw[LINEAR_FEATURES])
    table = table.fillna(table.median())
    timestamps = pd.to_datetime(raw["timestamp"], unit="s", utc=True)
    table["time"] = timestamps.dt.tz_convert("America/Los_Angeles")
    table["report"] = raw["label:SLEEPING"].map({0: "awake", 1: "asleep"})
    return sequences_from_frame(
        table, sequence="user", time="time", target="report", max_gap="10min", return_groups=True
    )


def find_windows(y, times):
    """Return the sequence, steps, minutes and new report around each reported change."""
    windows = []
    for s, reports in enumerate(map(pd.Series, y)):
        changed = reports.notna() & reports.shift().notna() & (reports != reports.shift())
        for change in np.flatnonzero(changed):
            minutes = np.round((times[s] - times[s][change]).total_seconds().to_numpy() / 60)
            steps = np.flatnonzero(np.isin(minutes, MINUTES))
            windows.append((s, steps, minutes[steps], reports[change]))
    return windows


def plot_noise_by_hour(X, y, times, ax):
    """Fit a daily cycle of noise to the whole recordings."""
    fits = [TenorClassifier(period="1D", random_state=seed) for seed in range(N_SEEDS)]
    hours = pd.to_timedelta(np.arange(24), unit="h")
    for clf in fits:
        rates = clf.fit(X, y, times=times).noise_function_.flip_rate(hours)
        ranges = zip(clf.classes_, rates.min(axis=0), rates.max(axis=0), strict=True)
        print(f"  seed {clf.random_state}:", *(f"{c} {a:.1%} to {b:.1%};" for c, a, b in ranges))
    band = noise_function_band(fits[0], X, y, times=times, random_state=0)
    highest = 1 - np.einsum("tii->ti", band.lower).min(axis=0)
    upper_limits = zip(fits[0].classes_, highest, strict=True)
    print("  top of seed 0's 90% band:", *(f"{c} {limit:.1%};" for c, limit in upper_limits))
    NoiseFunctionDisplay.from_estimator(fits[0], band=band, ax=ax)
    ax.set_title("Noise by hour of day")


def plot_noise_around_changes(X, y, windows, ax):
    """Fit the noise to the windows alone, as the paper does, and again with unrelated features."""
    labels = [y[s][steps] for s, steps, _, _ in windows]
    minutes = [window_minutes for _, _, window_minutes, _ in windows]
    own = [X[s].to_numpy()[steps] for s, steps, _, _ in windows]
    all_steps, rng = np.concatenate(X), np.random.default_rng(0)
    for name, color in (("own features", "C2"), ("unrelated features", "0.5")):
        curves = []
        for seed in range(N_SEEDS):
            starts = rng.integers(len(all_steps) - 2 * len(MINUTES), size=len(own))
            unrelated = [all_steps[k : k + len(x)] for k, x in zip(starts, own, strict=True)]
            clf = TenorClassifier(random_state=seed)
            clf.fit(own if name == "own features" else unrelated, labels, times=minutes)
            curves.append(clf.noise_function_.flip_rate(MINUTES).mean(axis=1))
        mean, near = np.mean(curves, axis=0), np.abs(MINUTES + 0.5) < 5
        print(
            f"  {name}: {mean[near].mean():.1%} within 5 minutes, {mean[~near].mean():.1%} beyond"
        )
        ax.plot(MINUTES, np.transpose(curves), color=color, linewidth=0.5, alpha=0.5)
        ax.plot(MINUTES, mean, color=color, linewidth=2, label=name)
    ax.set(title=f"Noise in the windows, {N_SEEDS} seeds", ylabel="Mean flip rate", ylim=(0, 0.6))


def plot_disagreement(X, y, times, users, windows, ax):
    """Compare the reports with a classifier that was fitted on the other users' whole days."""
    # A new user's sensors alone say little, so this classifier also sees the hour.
    phases = [2 * np.pi * (t.hour + t.minute / 60).to_numpy() / 24 for t in times]
    X = [x.assign(cos=np.cos(p), sin=np.sin(p)) for x, p in zip(X, phases, strict=True)]
    clf = TenorClassifier(period="1D", random_state=0)
    proba = cross_val_predict_proba(clf, X, y, groups=users, times=times, cv=LeaveOneGroupOut())
    differs = [
        pd.Series(np.where(p[:, 0] > 0.5, "asleep", "awake") != reports).where(pd.notna(reports))
        for p, reports in zip(proba, y, strict=True)
    ]
    print(f"  all minutes: {pd.concat(differs).mean():.1%}")
    for report, name, color in (("asleep", "falling asleep", "C4"), ("awake", "waking", "C8")):
        chosen = [differs[s][steps].set_axis(t) for s, steps, t, new in windows if new == report]
        pooled = pd.concat(chosen).astype(float)
        before, after = pooled[pooled.index < 0].mean(), pooled[pooled.index >= 0].mean()
        print(f"  {name} ({len(chosen)} reports): {before:.1%} before, {after:.1%} after")
        fraction = pooled.groupby(pooled.index // 5 * 5 + 2).mean()
        ax.plot(fraction, "o-", color=color, label=f"{name} ({len(chosen)})")
    ax.set(title="Reports against held-out predictions", ylabel="Share that differ", ylim=(0, 1))


def main():
    parser = argparse.ArgumentParser(description="Estimate the noise in self-reported sleep.")
    parser.add_argument("directory", type=Path, help="the directory that holds extrasensory/")
    parser.add_argument("--output", default="self_reports.png", help="the figure's path")
    args = parser.parse_args()
    X, y, times, users = read_recordings(args.directory)
    windows = find_windows(y, times)
    n_reports = pd.notna(np.concatenate(y)).sum()
    print(f"{n_reports:,} reported minutes and {len(windows)} changes, by {len(set(users))} users")
    print("Changes by user:", pd.Series(users[[w[0] for w in windows]]).value_counts().to_dict())

    figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    print("Flip rate of each true class over the day:")
    plot_noise_by_hour(X, y, times, axes[0])
    print("Mean flip rate around a reported change:")
    plot_noise_around_changes(X, y, windows, axes[1])
    print("Reports that differ from the held-out prediction:")
    plot_disagreement(X, y, times, users, windows, axes[2])
    for ax in axes[1:]:
        ax.axvline(-0.5, color="black", linewidth=0.5)
        ax.set_xlabel("Minutes from the reported change")
        ax.legend()
    figure.savefig(args.output, dpi=80)


if __name__ == "__main__":
    main()
