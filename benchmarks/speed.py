"""Time the GRU classifiers. Run it on an idle machine, with OMP_NUM_THREADS=1.

python benchmarks/speed.py recipe --data synth batch_size=256   # against a plain torch loop
python benchmarks/speed.py sizes                                # small, large, long and ragged
python benchmarks/speed.py classes                              # 5 against 50
python benchmarks/speed.py jobs                                 # n_jobs=2 against 1
python benchmarks/speed.py startup                              # a new process's first fit
python benchmarks/speed.py stream                               # one step at a time
python benchmarks/speed.py cuda                                 # a GPU against one core
python benchmarks/speed.py memmap --gigabytes 4                 # Linux only
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from itertools import product
from pathlib import Path

import numpy as np
import torch
from _data import add_data_option, read_datasets
from _report import format_rst_table

from sktemporalnoise import GRUClassifier, TemporalLabelNoise, TenorClassifier, audit_labels
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.nn import ForwardSequenceLoss, MLPNoise

STARTUP_PROGRAM = """
import time
start = time.perf_counter()
import torch, sklearn
print(time.perf_counter() - start)
from sktemporalnoise import TenorClassifier
from sktemporalnoise.datasets import make_hmm_sequences
for _ in range(2):
    TenorClassifier(random_state=0).fit(*make_hmm_sequences(20, 30, 5, random_state=0))
    print(time.perf_counter() - start)
"""


def measure_call(function, *args, **kwargs):
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def fit_paper_recipe(X, y, batch_size):
    """Train as the paper does: 150 epochs of torch's own GRU."""
    X, y = torch.as_tensor(X, dtype=torch.float32), torch.as_tensor(y).long()
    n_classes = int(y.max()) + 1
    parts = torch.nn.ModuleDict(
        {
            "gru": torch.nn.GRU(X.shape[2], 32, batch_first=True),
            "head": torch.nn.Linear(32, n_classes),
            "noise": MLPNoise(np.linspace(0, 1, y.shape[1]), n_classes),
        }
    )
    optimizer, loss = torch.optim.Adam(parts.parameters(), 0.01), ForwardSequenceLoss()
    for _ in range(150):
        for rows in torch.randperm(len(X)).split(batch_size):
            optimizer.zero_grad()
            loss(parts.head(parts.gru(X[rows])[0]), y[rows], parts.noise()).backward()
            optimizer.step()


def simulate_sequences(lengths, n_classes):
    """Return X, the true labels and the noisy ones: dense if the lengths are equal."""
    options = {"n_classes": n_classes, "persistence": 0.9, "variance": 1.5, "random_state": 0}
    X, y = (a[0] for a in make_hmm_sequences(1, sum(lengths), 10, **options))
    X = X + np.random.default_rng(0).normal(size=(n_classes, 10)).astype(X.dtype)[y] - y[:, None]
    arrange = list if len(set(lengths)) > 1 else np.array
    X, y = (arrange(np.split(a, np.cumsum(lengths)[:-1])) for a in (X, y))
    return X, y, TemporalLabelNoise(random_state=0).fit_transform(y)


def measure_recipe(args):
    yield ["Data", "TenorClassifier, s", "The paper's recipe, s", "Ratio"]
    for data in read_datasets(args.data):
        X, y = data.split("random", 0)[:2]
        y = TemporalLabelNoise(random_state=0).fit_transform(y)
        models = [TenorClassifier(random_state=seed) for seed in range(3)]
        ours = np.median([measure_call(model.fit, X, y)[0] for model in models])
        theirs = measure_call(fit_paper_recipe, X, y, data.batch_size)[0]
        yield [data.name, f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.1f}"]


def measure_sizes(args):
    cases = {
        "20 x 10": ([10] * 20, 2),
        "10,000 x 10": ([10] * 10_000, 2),
        "1 x 100,000": ([100_000], 2),
        "10,000 x 10 and 1 x 100,000": ([10] * 10_000 + [100_000], 2),
        "1,000 x 100, 5 classes": ([100] * 1000, 5),
        "1,000 x 100, 50 classes": ([100] * 1000, 50),
        "10,000 x 100": ([100] * 10_000, 2),
    }
    yield ["Sequences x steps", "fit", "predict", "label_posterior", "audit_labels", "Accuracy, %"]
    for name, case in cases.items():
        (X, y, noisy), model = simulate_sequences(*case), TenorClassifier(random_state=0)
        times = [
            measure_call(model.fit, X, noisy)[0],
            measure_call(model.predict, X)[0],
            measure_call(model.label_posterior, X, noisy)[0],
            measure_call(audit_labels, X, noisy, random_state=0)[0],
        ]
        yield [name, *(f"{t:.3g}" for t in times), f"{100 * model.score(X, y):.1f}"]


def measure_classes(args):
    yield ["Class means", "Classes", "fit, s", "Accuracy, %"]
    for means, n_classes in product(("scattered", "on a line"), (5, 50)):
        X, y, noisy = simulate_sequences([100] * 1000, n_classes)
        if means == "on a line":
            X, y = make_hmm_sequences(1000, 100, n_classes=n_classes, random_state=0)
            noisy = TemporalLabelNoise(random_state=0).fit_transform(y)
        seconds, model = measure_call(TenorClassifier(random_state=0).fit, X, noisy)
        yield [means, str(n_classes), f"{seconds:.1f}", f"{100 * model.score(X, y):.1f}"]


def measure_jobs(args):
    yield ["Call", "n_jobs=1, s", "n_jobs=2, s", "Ratio"]
    X, _, y = simulate_sequences([100] * 400, 5)
    calls = {
        "fit": lambda n_jobs: TenorClassifier(n_jobs=n_jobs, random_state=0).fit(X, y),
        "audit_labels": lambda n_jobs: audit_labels(X, y, n_jobs=n_jobs, random_state=0),
    }
    for name, call in calls.items():
        runs = [[measure_call(call, n_jobs)[0] for n_jobs in (1, 2)] for _ in range(3)]
        serial, parallel = np.median(runs, axis=0)
        yield [name, f"{serial:.1f}", f"{parallel:.1f}", f"{serial / parallel:.2f}"]


def measure_startup(args):
    yield [
        "numba's cache",
        "import torch, sklearn, s",
        "Until the first fit ends, s",
        "A warm fit, s",
    ]
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"NUMBA_CACHE_DIR": directory}
        for name in ("empty", "filled"):
            output = subprocess.check_output(
                [sys.executable, "-c", STARTUP_PROGRAM], env=environment
            )
            imported, first, second = map(float, output.split())
            yield [name, f"{imported:.1f}", f"{first:.1f}", f"{second - first:.1f}"]


def measure_stream(args):
    yield ["Model", "Microseconds for each step", "torch.nn.GRU of the same sizes"]
    X, _, y = simulate_sequences([1000] * 4, 2)
    steps = X.reshape(-1, 1, X.shape[2])
    for model in (TenorClassifier(), TenorClassifier(n_members=1), NoiseTolerantHMM()):
        stream = model.fit(X, y).create_stream()
        stream.predict_proba(steps[0])
        times = [measure_call(list, map(stream.predict_proba, steps))[0]]
        if hasattr(model, "net_"):
            times.append(measure_call(step_torch_networks, model.net_.module_, steps)[0])
        cells = [f"{1e6 * seconds / len(steps):.0f}" for seconds in times]
        yield [repr(model), *cells, ""][:3]


@torch.no_grad()
def step_torch_networks(networks, steps):
    states = [None] * len(networks)
    for step in torch.from_numpy(steps).float():
        for index, network in enumerate(networks):
            encoded = network.encoder(step).relu()
            output, states[index] = network.gru(encoded, states[index])
            network.head(torch.cat([encoded, output], dim=1)).softmax(1)


def measure_cuda(args):
    yield ["Steps", "Call", "One core, s", "GPU, s", "Ratio"]
    epoch = {"batch_size": 512, "max_epochs": 1, "early_stopping": False}
    TenorClassifier(device="cuda").fit(*simulate_sequences([10] * 20, 2)[::2])
    for n_sequences in (10_000, 100_000):
        (X, _, y), times = simulate_sequences([100] * n_sequences, 2), {}
        for device in ("cpu", "cuda"):
            model = TenorClassifier(device=device, random_state=0)
            times.setdefault("default fit", []).append(measure_call(model.fit, X, y)[0])
            times.setdefault("predict", []).append(measure_call(model.predict, X)[0])
            for hidden_size in (24, 128):
                history = (
                    GRUClassifier(device=device, hidden_size=hidden_size, **epoch)
                    .fit(X, y)
                    .net_.history
                )
                times.setdefault(f"epoch, hidden_size={hidden_size}", []).append(history[0, "dur"])
        for name, (cpu, gpu) in times.items():
            yield [f"{y.size:,}", name, f"{cpu:.2f}", f"{gpu:.2f}", f"{cpu / gpu:.1f}"]


def read_anonymous_gigabytes():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024e-9


def measure_memmap(args):
    n_sequences, peak = round(args.gigabytes * 1e9 / (100 * 50 * 4)), [0.0]

    def record_peak():
        while True:
            peak[0] = max(peak[0], read_anonymous_gigabytes())
            time.sleep(0.01)

    threading.Thread(target=record_peak, daemon=True).start()
    yield ["File, GB", "Steps", "fit, s", "predict, s", "Memory, GB", "Accuracy, %"]
    with tempfile.TemporaryDirectory() as directory:
        X = np.memmap(Path(directory, "X"), np.float32, "w+", shape=(n_sequences, 100, 50))
        y, noisy = np.empty((2, n_sequences, 100), dtype=np.int8)
        for start in range(0, n_sequences, 1000):
            part = slice(start, start + 1000)
            X[part], y[part] = make_hmm_sequences(len(y[part]), random_state=start)
            noisy[part] = TemporalLabelNoise(random_state=start).fit_transform(y[part])
        for n in (n_sequences // 10, n_sequences):
            peak[0] = 0.0
            fitting, model = measure_call(TenorClassifier(random_state=0).fit, X[:n], noisy[:n])
            predicting, predicted = measure_call(model.predict, X[:n])
            size = [f"{X[:n].nbytes / 1e9:.1f}", f"{100 * n:,}"]
            rest = [f"{peak[0]:.2f}", f"{100 * (predicted == y[:n]).mean():.1f}"]
            yield [*size, f"{fitting:.1f}", f"{predicting:.1f}", *rest]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    names = ["recipe", "sizes", "classes", "jobs", "startup", "stream", "cuda", "memmap"]
    parsers = {name: commands.add_parser(name) for name in names}
    add_data_option(parsers["recipe"])
    parsers["memmap"].add_argument("--gigabytes", type=float, default=4.0)
    args = parser.parse_args()
    audit_labels(*simulate_sequences([10] * 20, 2)[::2])  # Loads the modules and compiled code.
    print(format_rst_table(args.command, globals()[f"measure_{args.command}"](args)))


if __name__ == "__main__":
    main()
