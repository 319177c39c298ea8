"""The runner in benchmarks/, on tiny data."""

import json
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sktemporalnoise.datasets import make_hmm_sequences


@pytest.fixture(name="runner")
def import_runner(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return import_module("run")


@pytest.fixture(name="data_path")
def write_data_file(tmp_path):
    """A file of 20 windows from 5 subjects, whose first feature is the subject."""
    X, y = make_hmm_sequences(20, 6, 3, n_classes=3, random_state=0)
    X[..., 0] = (subject := np.arange(20) % 5)[:, None]
    np.savez(tmp_path / "tiny.npz", X=X, y=np.array(["lie", "sit", "walk"])[y], subject=subject)
    return str(tmp_path / "tiny.npz")


@pytest.fixture
def run_command(runner, data_path, tmp_path, capsys):
    """A function that runs a command line with fits of one epoch, and returns its report."""

    def run_command(line, *options, methods=("Anchor",), results="results"):
        data = ["--data", data_path, "batch_size=16", *options]
        quick = ["--settings", "paper", "--set", "max_epochs=1", "--methods", *methods]
        runner.main([*line.split(), *data, *quick, "--results", str(tmp_path / results)])
        return capsys.readouterr().out

    return run_command


@pytest.fixture(name="fits")
def record_fits(runner, monkeypatch):
    """The runs that are fitted, in order."""
    fits, evaluate = [], runner._methods.evaluate_run

    def record_run(run, *data):
        fits.append(run)
        return evaluate(run, *data)

    monkeypatch.setattr(runner._methods, "evaluate_run", record_run)
    return fits


def test_every_method_is_reported_with_the_papers_results(runner, run_command, tmp_path):
    pytest.importorskip("matplotlib")
    methods = [*runner.METHODS, *runner._methods.CORRECTIONS, "Clean labels"]
    report = run_command("table1 figure2 --rates 0.3 --seeds 1", "paper=har", methods=methods)
    assert all(method in report for method in methods)
    accuracy, mae = (line for line in report.splitlines() if "TENOR" in line)
    assert accuracy.endswith("[95.8]") and mae.endswith("[0.03]")
    assert len(list(tmp_path.glob("results/figure2*.png"))) == 1
    assert "[" not in run_command("table1 --seeds 1 --burst 4", "paper=har")


def test_a_methods_own_parameter_can_be_set(runner):
    line = "table1 --data synth --methods TENOR --set penalty=0"
    (table,), protocol = runner.plan_tables(runner.make_parser().parse_args(line.split()))
    assert protocol.describe_run("TENOR", table.columns[0], 0)["parameters"]["penalty"] == 0


def test_a_command_resumes_and_experiments_share_runs(run_command, fits):
    methods = ["Anchor", "Clean labels"]
    first = run_command("table4 --seeds 1", methods=methods)
    assert len(fits) == 3  # The fit on clean labels serves both columns.
    assert run_command("table4 --seeds 1", methods=methods) == first
    assert len(fits) == 3
    run_command("table1 table2 --seeds 1", methods=methods)
    assert len(fits) == 3 + 5  # Only sinusoidal noise is done, and mixed noise is in both.


@pytest.mark.parametrize("change", [["--burst 3"], ["--split subject"], ["", "merge=lie+sit"]])
def test_changed_options_invalidate_saved_runs(run_command, fits, change):
    run_command("table1 --seeds 1")
    run_command(f"table1 --seeds 1 {change[0]}", *change[1:])
    assert len(fits) == 2


def test_saving_a_result_is_atomic(run_command, tmp_path, monkeypatch):
    expected = run_command("table4 --seeds 2", results="whole")
    saved, dump = [], json.dump

    def interrupt_dump(result, file, **options):
        if len(saved) == 3:
            file.write('{"run": ')
            raise KeyboardInterrupt
        saved.append(result)
        dump(result, file, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(json, "dump", interrupt_dump)
        run_command("table4 --seeds 2")
    assert [result["run"]["seed"] for result in saved] == [0, 0, 1]
    assert len([json.loads(path.read_text()) for path in tmp_path.glob("results/runs/*")]) == 3
    assert run_command("table4 --seeds 2 --minutes 0") == run_command("table4 --seeds 1")
    assert run_command("table4 --seeds 2") == expected


def test_the_budget_stops_before_a_seed_that_would_overrun(runner, run_command, fits, monkeypatch):
    monkeypatch.setattr(runner, "time", SimpleNamespace(monotonic=lambda: 60 * len(fits)))
    assert "2 seeds" in run_command("table4 --seeds 10 --minutes 5")
    assert len(fits) == 4


def test_a_split_by_subject_keeps_each_on_one_side(runner, data_path):
    (data,) = runner.read_datasets([[data_path]])
    for seed in range(5):
        X, _, X_test, _ = data.split("subject", seed)
        assert len(X) + len(X_test) == 20
        assert set(X[:, 0, 0]).isdisjoint(X_test[:, 0, 0])


def test_labels_merge_and_missing_ones_stay_missing(runner, tmp_path):
    np.savez(tmp_path / "a.npz", X=np.zeros((1, 6, 1)), y=[[5, 1, 2, np.nan, 7, 9]])
    (data,) = runner.read_datasets([[str(tmp_path / "a.npz"), "merge=1+7,2+9"]])
    assert_array_equal(data.stored[1], [[2, 0, 1, np.nan, 0, 1]])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--data synth --split subject", "two subjects or more"),
        ("--data synth --settings paper", "batch_size="),
        ("--data synth --data synth n_classes=3", "same name"),
        ("--data synth paper=sleep", "eeg_sleep"),
        ("--data synth --set epochs=2", "max_epochs"),
        ("--data synth --set penalty=0", "'penalty' for estimator GRUClassifier"),
        ("--data synth --rates 30", "from 0 to 1"),
        ("--data {} merge=sit+run", "lie, sit, walk"),
    ],
)
def test_invalid_arguments_exit_before_any_fit(runner, data_path, capsys, line, message):
    with pytest.raises(SystemExit):
        runner.main(["table1", *(word.format(data_path) for word in line.split())])
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_cleanlab_is_accurate_under_noise(runner):
    pytest.importorskip("cleanlab")
    X, y = make_hmm_sequences(20, 10, 1, variance=0.01, random_state=0)
    run = {"method": "cleanlab", "seed": 0, "noise": {"pattern": "linear", "rate": 0.1, "burst": 1}}
    assert runner._methods.evaluate_run(run, X, y, X, y)[1]["accuracy"] > 95


def test_cleanlab_is_skipped_if_not_installed(run_command, monkeypatch):
    monkeypatch.setitem(sys.modules, "cleanlab", None)
    report = run_command("table1 --seeds 1", methods=["Anchor", "cleanlab"])
    assert "Anchor" in report and "cleanlab" not in report


def test_a_dask_cluster_gives_the_serial_report(run_command):
    distributed = pytest.importorskip("dask.distributed")
    expected = run_command("table4 --seeds 2", results="serial")
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, processes=False, **loopback) as cluster:
        assert run_command(f"table4 --seeds 2 --scheduler {cluster.scheduler_address}") == expected
