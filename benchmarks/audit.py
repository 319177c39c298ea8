"""Measure the label audit and the confidence band.

python benchmarks/audit.py repair --data synth --data my_windows.npz
python benchmarks/audit.py band
"""

import argparse

import numpy as np
from _data import add_data_option, read_datasets
from _report import format_rst_table
from joblib import Parallel, delayed

from sktemporalnoise import TemporalLabelNoise, TenorClassifier, audit_labels
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.inspection import noise_function_band

BURSTS = {"Independent": 1, "Bursts": 8}


def measure_audit(data, burst, seed):
    """Return the share of labels right after repair, and whether each near 0.9 doubt is wrong."""
    X, y = data.split("random", seed)[:2]
    given = TemporalLabelNoise(burst=burst, random_state=seed).fit_transform(y) if burst else y
    audit = audit_labels(X, given, random_state=seed)
    return np.mean(audit.labels == y), (given != y)[np.abs(audit.doubt - 0.9) < 0.05]


def report_repair(args):
    rows = [["Data", *(f"{n}: {c}" for n in BURSTS for c in ("right", "at 0.9")), "Clean: changed"]]
    for data in read_datasets(args.data):
        rows.append([data.name])
        for burst in (*BURSTS.values(), None):
            jobs = (delayed(measure_audit)(data, burst, seed) for seed in range(args.seeds))
            right, wrong = zip(*Parallel(args.n_jobs)(jobs), strict=True)
            if burst:
                wrong = np.hstack(wrong)
                share = f"{100 * wrong.mean():.0f} of {len(wrong):,}" if len(wrong) else "none"
                rows[-1] += [f"{100 * np.mean(right):.1f}", share]
            else:
                rows[-1] += [f"{100 - 100 * np.mean(right):.1f}"]
    print(format_rst_table(f"audit_labels, in %, over {args.seeds} seed(s)", rows))


def measure_band(shape, pattern, burst, seed):
    """Return the band's coverage and width, and the range of the estimated flip rates."""
    X, y = make_hmm_sequences(*shape, 4, variance=0.5, persistence=0.8, random_state=seed)
    noise = TemporalLabelNoise(pattern, rate=0.25, burst=burst, random_state=seed)
    y = noise.fit_transform(y)
    model = TenorClassifier(n_members=1, random_state=seed).fit(X, y)
    band = noise_function_band(model, X, y, n_repeats=4, random_state=seed)
    truth, rate_range = (
        np.asarray(noise.noise_function_),
        np.ptp(model.noise_function_, axis=0).mean(),
    )
    covered = (band.lower <= truth) & (truth <= band.upper)
    return 100 * covered.mean(), np.mean(band.upper - band.lower), rate_range


def report_band(args):
    rows = [["Sequences x steps", "Noise", "Errors", "Coverage, %", "Width", "Estimate's range"]]
    for shape, pattern in [((80, 40), "constant"), ((80, 40), "mixed"), ((1, 3200), "linear")]:
        for name, burst in BURSTS.items():
            jobs = (
                delayed(measure_band)(shape, pattern, burst, seed) for seed in range(args.seeds)
            )
            coverage, width, rate_range = np.mean(Parallel(args.n_jobs)(jobs), axis=0)
            figures = f"{coverage:.0f}", f"{width:.2f}", f"{rate_range:.3f}"
            rows.append(["{} x {}".format(*shape), pattern, name, *figures])
    print(format_rst_table(f"The 90% band, over {args.seeds} seed(s)", rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for function, n_seeds in ((report_band, 20), (report_repair, 5)):
        command = commands.add_parser(function.__name__.removeprefix("report_"))
        command.set_defaults(function=function)
        command.add_argument("--seeds", type=int, default=n_seeds)
        command.add_argument("--n-jobs", type=int)
    add_data_option(command)
    args = parser.parse_args()
    args.function(args)


if __name__ == "__main__":
    main()
