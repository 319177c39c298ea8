"""The experiments of "Learning with Temporal Label Noise", each a grid of methods and noises."""

from dataclasses import dataclass

from _data import Dataset
from _methods import CLEAN, CLEANLAB, CORRECTIONS, TREES, describe_model

EXPERIMENTS = ["table1", "table2", "table4", "rates", "figure2"]
PATTERNS = ["constant", "exponential", "linear", "sigmoid", "sinusoidal", "mixed"]
METHODS = ["Uncorrected", "Anchor", "VolMinNet", "AnchorTime", "VolMinTime", "TENOR"]
REFERENCES = [TREES, CLEANLAB, CLEAN]
_RATE = 0.3
_CLASS_RATES = (0.2, 0.4)  # The paper gives only their mean.


@dataclass(frozen=True)
class Column:
    """One data set under one noise."""

    heading: str
    data: Dataset
    pattern: str
    rate: float | tuple[float, float]


@dataclass(frozen=True)
class Table:
    """Some methods, each run on every column."""

    experiment: str
    title: str  # what the columns have in common
    methods: list[str]
    columns: list[Column]


@dataclass(frozen=True)
class Protocol:
    """What all the runs of one command have in common."""

    settings: str
    overrides: dict
    split: str
    burst: float

    def describe_run(self, method, column, seed):
        """Describe a run by only what determines its result, so that equal runs are shared."""
        noise = {"pattern": column.pattern, "rate": column.rate, "burst": self.burst}
        return {
            **describe_model(method, self.settings, column.data, self.overrides),
            "data": column.data.digest,
            "split": self.split,
            "noise": None if method == CLEAN else noise,
            "seed": seed,
        }

    def __str__(self):
        return ", ".join(
            [
                "the paper's settings" if self.settings == "paper" else "default settings",
                *(f"{name}={value}" for name, value in self.overrides.items()),
                "split by subject" if self.split == "subject" else "random split",
                f"bursts of {self.burst:g} steps" if self.burst > 1 else "independent errors",
            ]
        )


def build_tables(experiment, datasets, methods, patterns, rates):
    """Return an experiment's tables, with those of `methods` that belong in it."""
    supported = [*(CORRECTIONS if experiment == "figure2" else METHODS), *REFERENCES]
    methods = [method for method in supported if method in methods]
    if not methods:
        raise ValueError(f"{experiment} needs at least one of the methods {supported}.")
    return [
        Table(experiment, title, methods, columns)
        for title, columns in _iter_grids(experiment, datasets, patterns, rates)
    ]


def _iter_grids(experiment, datasets, patterns, rates):
    if experiment == "table1":
        yield "mixed noise at 30%", [Column(data.name, data, "mixed", _RATE) for data in datasets]
        return
    for data in datasets:
        if experiment == "table2":
            columns = [Column(pattern, data, pattern, _RATE) for pattern in PATTERNS]
            yield f"{data.name}, noise at 30%", columns
        elif experiment == "table4":
            kinds = {"class-independent": _RATE, "class-conditional": _CLASS_RATES}
            columns = [Column(kind, data, "sinusoidal", rate) for kind, rate in kinds.items()]
            yield f"{data.name}, sinusoidal noise at 30%", columns
        else:
            for pattern in patterns:
                columns = [Column(f"{100 * rate:g}%", data, pattern, rate) for rate in rates]
                yield f"{data.name}, {pattern} noise", columns
