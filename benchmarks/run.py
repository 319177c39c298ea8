"""Run the experiments of "Learning with Temporal Label Noise", and print their tables.

python benchmarks/run.py table1 --data synth paper=synth --data my_windows.npz --seeds 3

Finished runs are saved, so the same command resumes. See README.md in this directory.
"""

import argparse
import sys
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import _methods
import joblib
from _data import add_data_option, parse_values, read_datasets, read_options
from _experiments import EXPERIMENTS, METHODS, PATTERNS, REFERENCES, Protocol, build_tables
from _report import format_report, read_paper_results
from _results import Results
from tqdm import tqdm
lazy from distributed import Client


def make_parser():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, methods = parser.add_argument, [*METHODS, *_methods.CORRECTIONS, *REFERENCES]
    add("experiments", nargs="+", choices=EXPERIMENTS)
    add_data_option(parser)
    add("--settings", choices=["defaults", "paper"], default="defaults")
    add("--set", nargs="+", default=[], metavar="NAME=VALUE", help="a parameter of the GRUs run")
    add("--methods", nargs="+", choices=methods, default=methods, metavar="NAME", help=str(methods))
    add("--split", choices=["random", "subject"], default="random")
    add("--burst", type=float, default=1.0, help="the steps that an error's random draw lasts")
    add("--patterns", nargs="+", choices=PATTERNS, default=["mixed"], help="of rates and figure2")
    add("--rates", nargs="+", type=float, default=[0.1, 0.2, 0.3, 0.4], help="of rates and figure2")
    add("--seeds", type=int, default=3, help="how many, counting from 0 (default: 3)")
    add(
        "--minutes",
        type=float,
        default=float("inf"),
        help="start no seed that is expected to end later than this; 0 only reports",
    )
    add("--n-jobs", type=int, help="processes (default: 1, or all of a Dask cluster)")
    add("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    add("--results", type=Path, default=Path(__file__).with_name("results"), metavar="DIRECTORY")
    return parser


def plan_tables(args):
    """Check the arguments before anything is fitted, and return the tables and their protocol."""
    datasets = read_datasets(args.data)
    in_paper = sorted({row["data"] for row in read_paper_results()})
    for data in datasets:
        if args.split == "subject" and data.n_subjects < 2:
            raise ValueError(
                f"--split subject needs two subjects or more, which {data.name} lacks."
            )
        if args.settings == "paper" and data.batch_size is None:
            raise ValueError(f"--settings paper needs a batch size: give {data.name} batch_size=.")
        if data.paper not in (None, *in_paper):
            raise ValueError(f"paper= takes one of {in_paper}, not {data.paper!r}.")
    if not all(0 <= rate <= 1 for rate in args.rates):
        raise ValueError(f"--rates takes fractions from 0 to 1, such as 0.3, not {args.rates}.")
    methods = args.methods
    if _methods.CLEANLAB in methods and find_spec("cleanlab") is None:
        print("cleanlab is not installed, so it is left out.", file=sys.stderr)
        methods = [method for method in methods if method != _methods.CLEANLAB]
    planned = [
        table
        for experiment in args.experiments
        for table in build_tables(experiment, datasets, methods, args.patterns, sorted(args.rates))
    ]
    protocol = Protocol(args.settings, parse_values(read_options(args.set)), args.split, args.burst)
    for table in planned:
        for method in table.methods:
            protocol.describe_run(method, table.columns[0], 0)  # checks the names that --set gives
    return planned, protocol


def find_pending_runs(planned, protocol, results, seed):
    """Return each distinct run of a seed that has not finished, with its data set."""
    runs = [
        (protocol.describe_run(method, column, seed), column.data)
        for table in planned
        for column in table.columns
        for method in table.methods
    ]
    return list({results.get_path(run): (run, d) for run, d in runs if run not in results}.values())


def execute_seeds(planned, protocol, results, seeds, seconds, n_jobs):
    """Run one whole seed after another, for as long as the next is expected to end in time."""
    deadline, seconds_per_run = time.monotonic() + seconds, 0.0
    parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    for seed in seeds:
        runs, start = find_pending_runs(planned, protocol, results, seed), time.monotonic()
        if not runs:
            continue
        if start + seconds_per_run * len(runs) >= deadline:
            print(f"Seed {seed} would exceed --minutes. Run again to resume.", file=sys.stderr)
            return
        splits = {data: data.split(protocol.split, seed) for data in {data for _, data in runs}}
        jobs = (joblib.delayed(_methods.evaluate_run)(run, *splits[data]) for run, data in runs)
        for run, scores in tqdm(parallel(jobs), f"seed {seed}", len(runs), disable=None):
            results[run] = scores
        seconds_per_run = (time.monotonic() - start) / len(runs)


def main(argv=None):
    parser = make_parser()
    args = parser.parse_args(argv)
    try:
        planned, protocol = plan_tables(args)
    except (OSError, TypeError, ValueError) as error:
        parser.error(str(error))
    results, seeds = Results(args.results), range(args.seeds)
    with ExitStack() as stack:
        if args.scheduler:
            stack.enter_context(Client(args.scheduler)).upload_file(_methods.__file__)
            stack.enter_context(joblib.parallel_config("dask", n_jobs=-1))
        execute_seeds(planned, protocol, results, seeds, 60 * args.minutes, args.n_jobs)
    for table in planned:
        print(format_report(table, protocol, results, seeds))


if __name__ == "__main__":
    main()
