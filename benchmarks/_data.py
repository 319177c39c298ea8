"""The data that a benchmark runs on: the --data option, and the split into training and test."""

from ast import literal_eval
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
from sklearn.model_selection import GroupShuffleSplit

from sktemporalnoise.datasets import make_hmm_sequences


@dataclass(frozen=True, eq=False)
class Dataset:
    """Windows with clean labels, either stored or generated for each seed."""

    name: str
    paper: str | None  # the data set of the paper whose figures are shown beside ours
    batch_size: int | None  # under the paper's settings
    stored: tuple | None  # X, y and subject
    generator_options: dict
    digest: str  # of the content, so that saved runs follow the data and not the file's name

    def split(self, by, seed):
        """Return X_train, y_train, X_test and y_test, with a fifth of the groups in the test."""
        if self.stored is None:
            X, y, subject = *make_hmm_sequences(**self.generator_options, random_state=seed), None
        else:
            X, y, subject = self.stored
        groups = subject if by == "subject" else np.arange(len(X))
        splitter = GroupShuffleSplit(1, test_size=0.2, random_state=seed)
        train, test = next(splitter.split(X, groups=groups))
        return X[train], y[train], X[test], y[test]

    @property
    def n_steps(self):
        if self.stored is None:
            return make_hmm_sequences(**self.generator_options | {"n_sequences": 1})[1].shape[1]
        return self.stored[1].shape[1]

    @property
    def n_subjects(self):
        return 0 if self.stored is None or self.stored[2] is None else len(set(self.stored[2]))


def add_data_option(parser):
    parser.add_argument(
        "--data",
        action="append",
        nargs="+",
        required=True,
        metavar=("SOURCE", "OPTION=VALUE"),
        help="'synth' or an .npz with X, y and perhaps subject; repeat it for several. Options: "
        "name=, paper=, batch_size=, merge=0+1,2+3 for a file, and make_hmm_sequences's for synth",
    )


def read_datasets(arguments):
    """Return a Dataset for each use of --data."""
    datasets = [_read_dataset(source, read_options(options)) for source, *options in arguments]
    if len({data.name for data in datasets}) < len(datasets):
        names = [data.name for data in datasets]
        raise ValueError(f"--data gives two data sets the same name in {names}. Pass name=.")
    return datasets


def read_options(arguments):
    """Parse arguments such as max_epochs=2 into a dict of strings."""
    for argument in arguments:
        if "=" not in argument:
            raise ValueError(
                f"Expected OPTION=VALUE, not {argument!r}. Each data set needs --data."
            )
    return dict(argument.split("=", 1) for argument in arguments)


def parse_values(options):
    """Read each option as a Python literal, or else as text."""

    def parse_value(text):
        try:
            return literal_eval(text)
        except ValueError, SyntaxError:
            return text

    return {name: parse_value(text) for name, text in options.items()}


def _read_dataset(source, options):
    name, paper = options.pop("name", Path(source).stem), options.pop("paper", None)
    batch_size = int(options.pop("batch_size")) if "batch_size" in options else None
    if source == "synth":
        options = parse_values(options)
        make_hmm_sequences(**options | {"n_sequences": 1}, random_state=0)  # checks the options
        return Dataset(name, paper, batch_size, None, options, joblib.hash(options))
    merge = options.pop("merge", "")
    if options:
        raise ValueError(f"A file takes name, paper, batch_size and merge, not {list(options)}.")
    with np.load(source) as file:
        if not {"X", "y"} <= set(file):
            raise ValueError(f"{source} needs arrays named X and y, but it has {list(file)}.")
        X, y, subject = file["X"], file["y"], file.get("subject")
    if X.ndim != 3 or y.shape != X.shape[:2] or not (subject is None or subject.shape == (len(X),)):
        raise ValueError(
            f"{source} needs X of shape (n_windows, n_steps, n_features), y of shape (n_windows, "
            f"n_steps) and at most one subject for each window. X has {X.shape} and y {y.shape}."
        )
    stored = X, _encode_classes(y, merge), subject
    return Dataset(name, paper, batch_size, stored, {}, joblib.hash(stored))


def _encode_classes(y, merge):
    """Number the classes from 0, after merging the labels that '+' joins. NaN stays NaN."""
    labelled = y == y
    labels, codes = np.unique(y[labelled], return_inverse=True)
    names = [f"{label:.15g}" if y.dtype.kind == "f" else str(label) for label in labels]
    classes = np.arange(len(labels))
    for group in filter(None, merge.split(",")):
        if not set(group.split("+")) <= set(names):
            raise ValueError(f"merge has {group!r}, but the labels are {', '.join(names)}.")
        merged = classes[np.isin(names, group.split("+"))]
        classes[np.isin(classes, merged)] = merged.min()
    result = np.full(y.shape, np.nan)
    result[labelled] = np.unique(classes, return_inverse=True)[1][codes]
    return result.astype(int) if labelled.all() else result
