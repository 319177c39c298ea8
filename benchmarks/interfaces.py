"""Time every public estimator and function, in each input layout, at 200, n and 10 n steps.

python benchmarks/interfaces.py                   # every call
python benchmarks/interfaces.py 'HMM|to_html'     # the calls that match a regular expression
python benchmarks/interfaces.py --memory          # also the peak of traced memory
python benchmarks/interfaces.py audit --scale 2   # at twice each n
"""

import argparse
import copy
import gc
import importlib
import io
import pkgutil
import re
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import torch
from _report import format_rst_table
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from speed import simulate_sequences
from threadpoolctl import threadpool_limits

import sktemporalnoise as stn
from sktemporalnoise import metrics, nn, noise, preprocessing, reinforcement
from sktemporalnoise.audit import LabelAudit
from sktemporalnoise.compose import LongFormatClassifier, WindowedClassifier
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.feature_selection import NoiseTolerantMISelector, noise_tolerant_mutual_info
from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.inspection import LabelAuditDisplay, NoiseFunctionDisplay, noise_function_band
from sktemporalnoise.lvq import NoiseTolerantRSLVQ
from sktemporalnoise.model_selection import cross_val_predict_proba
from sktemporalnoise.nonuniform import NonUniformNoiseClassifier

EXEMPT_NAMES = {
    "fetch_eeg_eye": "downloads data",
    "fetch_har": "downloads data",
    "fetch_har70": "downloads data",
    "NoiseBand": "only stores the result of noise_function_band",
}
TINY_STEP_COUNT = 200
TRAINING_STEP_COUNT = 400  # of the models whose prediction methods are timed
MEAN_LENGTH = 100
MIN_TOTAL_SECONDS = 0.05  # A shorter call is repeated, up to MAX_REPEATS times.
MAX_REPEATS = 3

# The first layout of each list is the reference for the others.
DENSE = ["dense"]
SEQUENCES = ["dense", "ragged", "frames"]
RECORDINGS = [*SEQUENCES, "single"]
TABLES = ["array", "pandas", "polars"]
FRAMES = ["pandas", "polars"]


@dataclass
class Sample:
    """Simulated steps with 10 features and 2 classes, as the arguments of the timed calls."""

    step_count: int
    layout: str

    def __post_init__(self):
        self.lengths = np.full(self.step_count // MEAN_LENGTH, MEAN_LENGTH)
        if self.layout == "single" or self.step_count < MEAN_LENGTH:
            self.lengths = np.array([self.step_count])
        elif self.layout in ("ragged", "frames"):
            differences = np.random.default_rng(0).integers(1, 80, len(self.lengths) // 2)
            self.lengths[: 2 * len(differences)] += np.outer(differences, [1, -1]).ravel()
        self.X, self.clean, self.y = simulate_sequences(self.lengths, n_classes=2)
        self.columns = {f"x{i}": column for i, column in enumerate(np.concatenate(self.X).T)}
        if self.layout in TABLES:
            self.clean, self.y = self.clean.ravel(), self.y.ravel()
            self.X = self.build_table(self.columns)
        elif self.layout == "frames":
            self.X = [pd.DataFrame(X, columns=list(self.columns)) for X in self.X]
            self.clean, self.y = ([pd.Series(y) for y in ys] for ys in (self.clean, self.y))

    def build_table(self, columns):
        if self.layout == "array":
            return np.column_stack(list(columns.values()))
        return (pl if self.layout == "polars" else pd).DataFrame(columns)

    @cached_property
    def long_table(self):
        sequence, step = np.divmod(np.arange(self.step_count), MEAN_LENGTH)
        return self.build_table({"sequence": sequence, "time": step} | self.columns)

    @cached_property
    def target(self):
        """A regression target, with outliers where the label is flipped."""
        residuals = np.random.default_rng(0).normal(size=self.step_count)
        return self.columns["x0"] + residuals * np.where(self.y == self.clean, 0.1, 3)

    @cached_property
    def intervals(self):
        intervals = preprocessing.extract_intervals(self.y)
        return self.build_table({name: intervals[name].to_numpy() for name in intervals})

    @cached_property
    def pred_probs(self):
        return fit_model(BASE_HMM, self.layout).predict_proba(self.X)

    @cached_property
    def _audit(self):
        return audit_probabilities(self.X, self.y, self.pred_probs)

    @property
    def audit(self):
        """A copy of the audit, so that no call finds another's cached results."""
        return copy.copy(self._audit)

    @cached_property
    def noise_function(self):
        """A noise function with one matrix for each step."""
        rates = np.linspace(0, 0.4, self.step_count)[:, None, None]
        return stn.NoiseFunction(np.eye(2) + rates * [[-1, 1], [1, -1]])

    @cached_property
    def loss_arguments(self):
        logits = torch.tensor(self.X[..., :2], dtype=torch.float32, requires_grad=True)
        return logits, torch.tensor(self.y), nn.FreeNoise(MEAN_LENGTH, 2)().detach()

    @property
    def times(self):
        return np.linspace(0, 1, self.step_count)


@dataclass
class Case:
    """A timed call. `prepare` takes a Sample and returns the call, and is not timed itself."""

    name: str
    step_count: int  # n, a multiple of MEAN_LENGTH or below it
    layouts: list[str]
    prepare: Callable


create_sample = cache(Sample)


def get_features_and_labels(sample):
    return sample.X, sample.y


@cache
def fit_model(
    estimator, layout, get_arguments=get_features_and_labels, step_count=TRAINING_STEP_COUNT
):
    return clone(estimator).fit(*get_arguments(create_sample(step_count, layout)))


def build_estimator_cases(estimator, layouts, get_arguments=get_features_and_labels, **step_counts):
    """Return a Case for each method in `step_counts`, which gives its n."""

    def prepare_call(method, sample):
        arguments = get_arguments(sample)
        if "fit" in method:
            return partial(getattr(clone(estimator), method), *arguments)
        if method.startswith(("predict", "transform")):
            arguments = arguments[:1]
        model = fit_model(estimator, sample.layout, get_arguments)
        return partial(getattr(model, method), *arguments)

    return [
        Case(f"{type(estimator).__name__}.{method}", n, layouts, partial(prepare_call, method))
        for method, n in step_counts.items()
    ]


def build_case(function, step_count, layouts, get_arguments, name=None, **options):
    def prepare_call(sample):
        return partial(function, *get_arguments(sample), **options)

    return Case(name or function.__qualname__, step_count, layouts, prepare_call)


def audit_probabilities(X, y, pred_probs):
    return stn.audit_labels(X, y, pred_probs=pred_probs, random_state=0)


def run_backward_pass(module, *arguments):
    output = module(*arguments)
    if output.requires_grad:
        output.sum().backward()


def stream_steps(model, X):
    stream = model.create_stream()
    for step in X.reshape(-1, 1, X.shape[-1]):
        stream.predict_proba(step)


def render_display(plot, *arguments):
    figure = Figure()
    plot(*arguments, ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="png")


HMM = NoiseTolerantHMM(random_state=0)
# A fixed number of epochs makes sizes and layouts comparable. speed.py times the default fit.
GRU_OPTIONS = {"max_epochs": 5, "early_stopping": False, "random_state": 0}
TENOR = stn.TenorClassifier(**GRU_OPTIONS)
# The wrappers and tools get a model that selects no hyperparameter, so that their own time shows.
BASE_HMM = NoiseTolerantHMM(feature_weight=1, error_persistence=0, max_iter=10, random_state=0)
WINDOWS = preprocessing.WindowFeatures(10, 5)
WINDOWED_HMM = WindowedClassifier(clone(BASE_HMM).set_params(covariance_type="diag"), WINDOWS)
TEMPORAL_NOISE = stn.TemporalLabelNoise(random_state=0)


def build_cases(output_directory):
    """Return the table of timed calls, each with its n."""
    model_path, report_path = output_directory / "saved.model", output_directory / "audit.html"

    def get_labels(sample):
        return sample.clean, sample.y

    def get_scorer_arguments(sample):
        return fit_model(BASE_HMM, sample.layout), sample.X, sample.y

    def get_regression_arguments(sample):
        return sample.X, sample.target

    def get_save_arguments(estimator, sample):
        return fit_model(estimator, "single", step_count=sample.step_count), model_path

    def get_load_arguments(estimator, sample):
        stn.save(*get_save_arguments(estimator, sample))
        return [model_path]

    # fmt: off
    estimator_cases = [
        build_estimator_cases(TENOR, SEQUENCES, fit=3000, predict=10_000, predict_proba=10_000,
                              label_posterior=10_000),
        *(build_estimator_cases(estimator, SEQUENCES, fit=3000, predict_proba=10_000)
          for estimator in [stn.GRUClassifier(**GRU_OPTIONS),
                            stn.VolMinTimeClassifier(**GRU_OPTIONS),
                            stn.AnchorTimeClassifier(warmup_epochs=2, **GRU_OPTIONS)]),
        build_estimator_cases(stn.TemporalNoiseClassifier(LogisticRegression(), random_state=0),
                              SEQUENCES, fit=3000, predict_proba=100_000, label_posterior=30_000),
        build_estimator_cases(HMM, SEQUENCES, fit=3000, predict=30_000, predict_proba=30_000,
                              label_posterior=30_000, score=30_000),
        build_estimator_cases(noise.NoisyTrainingClassifier(BASE_HMM, TEMPORAL_NOISE), SEQUENCES,
                              lambda s: (s.X, s.clean), fit=10_000, predict_proba=30_000),
        build_estimator_cases(LongFormatClassifier(BASE_HMM, sequence=0, time=1), TABLES,
                              lambda s: (s.long_table, s.y), fit=10_000, predict_proba=30_000,
                              label_posterior=30_000),
        build_estimator_cases(WINDOWED_HMM, RECORDINGS, fit=10_000, predict_proba=10_000,
                              label_posterior=10_000),
        build_estimator_cases(WINDOWS, RECORDINGS, fit_transform=10_000),
        build_estimator_cases(preprocessing.WaveletFeatures(n_scales=3), SEQUENCES,
                              fit_transform=10_000),
        build_estimator_cases(preprocessing.PerStep(StandardScaler()), SEQUENCES, fit=100_000,
                              transform=100_000),
        *(build_estimator_cases(simulator, SEQUENCES, lambda s: [s.clean], fit_transform=100_000)
          for simulator in [TEMPORAL_NOISE, noise.BoundaryLabelNoise(random_state=0)]),
        build_estimator_cases(noise.NonUniformLabelNoise(random_state=0), TABLES,
                              fit_resample=30_000, flip_probability=100_000),
        build_estimator_cases(NoiseTolerantMISelector(random_state=0), TABLES, fit=200,
                              transform=100_000),
        build_estimator_cases(NoiseTolerantRSLVQ(random_state=0), TABLES, fit=1000,
                              predict_proba=100_000),
        build_estimator_cases(NonUniformNoiseClassifier(), TABLES, fit=1000, predict_proba=100_000,
                              label_posterior=30_000),
        build_estimator_cases(reinforcement.ReinforcedLogisticRegression(), TABLES, fit=3000,
                              predict_proba=100_000),
        build_estimator_cases(reinforcement.ReinforcedPCA(2), TABLES, fit=10_000,
                              transform=100_000),
        *(build_estimator_cases(estimator, TABLES, get_regression_arguments, fit=3000,
                                predict=100_000)
          for estimator in [reinforcement.ReinforcedLinearRegression(),
                            reinforcement.ReinforcedEstimator(Ridge())]),
        build_estimator_cases(reinforcement.ReinforcedLSSVR(), TABLES, get_regression_arguments,
                              fit=50, predict=10_000),
    ]
    return [
        *(case for cases in estimator_cases for case in cases),
        build_case(NoiseTolerantRSLVQ.partial_fit, 30_000, TABLES,
                   lambda s: (NoiseTolerantRSLVQ(random_state=0), s.X, s.y, [0, 1])),
        *(build_case(stream_steps, 300, DENSE, lambda s, e=estimator: (fit_model(e, "dense"), s.X),
                     f"{type(estimator).__name__}.create_stream") for estimator in (TENOR, HMM)),
        build_case(stn.audit_labels, 300, SEQUENCES, get_features_and_labels, random_state=0),
        build_case(audit_probabilities, 10_000, RECORDINGS, lambda s: (s.X, s.y, s.pred_probs),
                   "audit_labels, pred_probs"),
        build_case(stn.audit_labels, 1000, ["single"], get_features_and_labels,
                   "audit_labels, windowed", estimator=WINDOWED_HMM, random_state=0),
        build_case(stn.audit_labels, 1000, TABLES, lambda s: (s.long_table, s.y),
                   "audit_labels, long table", random_state=0,
                   estimator=LongFormatClassifier(BASE_HMM, sequence=0, time=1)),
        build_case(LabelAudit.summary, 10_000, RECORDINGS, lambda s: [s.audit]),
        build_case(LabelAudit.to_frame, 10_000, RECORDINGS, lambda s: [s.audit]),
        build_case(LabelAudit.select_for_review, 10_000, RECORDINGS,
                   lambda s: (s.audit, s.step_count // 20)),
        build_case(LabelAudit.to_html, 10_000, RECORDINGS, lambda s: (s.audit, report_path, s.X)),
        build_case(render_display, 10_000, RECORDINGS,
                   lambda s: (LabelAuditDisplay.from_audit, s.audit, s.X),
                   "LabelAuditDisplay.from_audit"),
        build_case(render_display, 10_000, DENSE,
                   lambda s: [NoiseFunctionDisplay(s.noise_function).plot],
                   "NoiseFunctionDisplay.plot"),
        build_case(noise_function_band, 3000, SEQUENCES, get_scorer_arguments, n_repeats=2,
                   random_state=0),
        build_case(cross_val_predict_proba, 10_000, SEQUENCES, lambda s: (BASE_HMM, s.X, s.y),
                   cv=2),
        *(build_case(function, 1000, ["single"], partial(get_arguments, estimator),
                     f"{function.__name__}, {type(estimator).__name__}")
          for function, get_arguments in [(stn.save, get_save_arguments),
                                          (stn.load, get_load_arguments)]
          for estimator in (TENOR, HMM)),
        *(build_case(score, 100_000, RECORDINGS, get_labels) for score in
          [metrics.event_f1_score, metrics.event_precision_score, metrics.event_recall_score]),
        build_case(metrics.segmental_edit_score, 30_000, RECORDINGS, get_labels),
        build_case(metrics.get_scorer("f1_macro"), 30_000, SEQUENCES, get_scorer_arguments,
                   "get_scorer"),
        build_case(metrics.noisy_log_likelihood_scorer, 30_000, SEQUENCES, get_scorer_arguments,
                   "noisy_log_likelihood_scorer"),
        build_case(metrics.noise_function_mae, 100_000, DENSE,
                   lambda s: (s.noise_function, np.eye(2))),
        build_case(stn.NoiseFunction.__call__, 100_000, DENSE,
                   lambda s: (s.noise_function, s.times * s.step_count)),
        build_case(noise_tolerant_mutual_info, 1000, TABLES, get_features_and_labels,
                   random_state=0),
        build_case(preprocessing.extract_intervals, 30_000, RECORDINGS, lambda s: [s.y]),
        build_case(preprocessing.rasterize_intervals, 100_000, FRAMES,
                   lambda s: (s.intervals, np.arange(s.step_count))),
        build_case(preprocessing.sequences_from_frame, 100_000, FRAMES, lambda s: [s.long_table],
                   sequence="sequence", time="time"),
        build_case(make_hmm_sequences, 30_000, DENSE, lambda s: [len(s.lengths)], random_state=0),
        *(build_case(run_backward_pass, n, DENSE, get_arguments, name)
          for name, n, get_arguments in [
            ("GRUNetwork", 10_000, lambda s: (nn.GRUNetwork(10, 2), torch.tensor(s.X).float())),
            ("ForwardSequenceLoss", 100_000,
             lambda s: (nn.ForwardSequenceLoss(), *s.loss_arguments)),
            ("BackwardSequenceLoss", 100_000,
             lambda s: (nn.BackwardSequenceLoss(), *s.loss_arguments)),
            ("FixedNoise", 100_000, lambda s: [nn.FixedNoise(s.noise_function(s.times))]),
            ("FreeNoise", 100_000, lambda s: [nn.FreeNoise(s.step_count, 2)]),
            ("MLPNoise", 3000, lambda s: [nn.MLPNoise(s.times, 2)]),
            ("SplineNoise", 100_000, lambda s: [nn.SplineNoise(np.c_[s.times, 1 - s.times], 2)])]),
    ]
    # fmt: on


def find_uncovered_names(cases):
    """Return the package's public names that have no Case and are not in EXEMPT_NAMES."""
    names = set(stn.__all__)
    for module in pkgutil.iter_modules(stn.__path__):
        if not module.name.startswith("_"):
            names.update(importlib.import_module(f"{stn.__name__}.{module.name}").__all__)
    return sorted(names - {re.split("[.,]", case.name)[0] for case in cases} - set(EXEMPT_NAMES))


def measure_cpu_seconds(case, sample):
    durations = []
    while sum(durations) < MIN_TOTAL_SECONDS and len(durations) < MAX_REPEATS:
        call = case.prepare(sample)
        gc.freeze()  # Otherwise each collection during the call traverses the cached samples.
        start = time.process_time()
        call()
        durations.append(time.process_time() - start)
    return min(durations)


def measure_peak_bytes(case, sample):
    call = case.prepare(sample)
    tracemalloc.start()
    call()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def measure_case(case, scale, trace_memory):
    """Return a row of the report, as a dict from headings to cells."""
    n, seconds, reference = scale * case.step_count, {}, case.layouts[0]
    for layout in case.layouts:
        samples = [create_sample(size, layout) for size in (TINY_STEP_COUNT, n, 10 * n)]
        case.prepare(samples[0])()  # Loads the modules and compiled code.
        seconds[layout] = [measure_cpu_seconds(case, sample) for sample in samples]
    ratios = {layout: seconds[layout][2] / seconds[reference][2] for layout in case.layouts[1:]}
    row = {
        "Call": case.name,
        "n": f"{n:,}",
        "Tiny, ms": f"{1000 * max(tiny for tiny, _, _ in seconds.values()):,.1f}",
        "n, ms": f"{1000 * seconds[reference][1]:,.1f}",
        "10 n, ms": f"{1000 * seconds[reference][2]:,.1f}",
        "Growth": f"{max(large / small for _, small, large in seconds.values()):.1f}",
    }
    if trace_memory:
        small, large = (measure_peak_bytes(case, create_sample(k, reference)) for k in (n, 10 * n))
        row |= {"10 n, MB": f"{large / 1e6:,.1f}", "Memory growth": f"{large / max(small, 1):.1f}"}
    slowest_first = sorted(ratios, key=ratios.get, reverse=True)
    return row | {"Other layouts": ", ".join(f"{key} {ratios[key]:.1f}" for key in slowest_first)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="", type=re.compile)
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--scale", type=int, choices=[1, 2, 10], default=1)
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # Tiny samples and short fits cause convergence warnings.
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
        cases, rows = build_cases(Path(directory)), []
        if names := find_uncovered_names(cases):
            sys.exit(f"The public names {names} need a Case in build_cases, or EXEMPT_NAMES.")
        if not (cases := [case for case in cases if args.pattern.search(case.name)]):
            parser.error(f"No call matches pattern={args.pattern.pattern!r}.")
        for case in cases:
            rows.append(measure_case(case, args.scale, args.memory))
            print(*rows[-1].values(), sep=" | ", file=sys.stderr)
    print(format_rst_table("CPU time on one thread", [rows[0], *(row.values() for row in rows)]))


if __name__ == "__main__":
    main()
