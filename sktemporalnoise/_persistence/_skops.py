"""The skops archive, and the allow-list beyond numpy's values and scikit-learn's estimators."""

import io
import json
import shutil
import sys
from collections.abc import Callable
from inspect import isclass
from typing import cast
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from sklearn import feature_selection, metrics, model_selection
from sklearn.gaussian_process import kernels
from sklearn.utils import check_array

from .._utils._private import get_score_function
from ._migrations import State
from ._records import SKLEARN_RECORD, create_record
from ._sklearn import REPLACED_CLASSES

# To list scikit-learn's estimators, skops imports all of its subpackages and skips those that fail.
# This one has no estimator, and would import torch.
_TORCH_ADAPTER = "sklearn.externals.array_api_compat.torch"
sys.modules.setdefault(_TORCH_ADAPTER, None)  # type: ignore[arg-type]
try:
    from skops.io import dumps, load
    from skops.io.exceptions import UntrustedTypesFoundException
finally:
    if sys.modules[_TORCH_ADAPTER] is None:
        del sys.modules[_TORCH_ADAPTER]

_SCHEMA_MEMBER = "schema.json"

_SCORERS = [metrics.get_scorer(name) for name in metrics.get_scorer_names()]
# A file can call anything here with any arguments, so each entry must only compute or store.
_FUNCTIONS: list[Callable[..., object]] = [
    *(getattr(np, name) for name in ("max", "mean", "median", "min", "nan_to_num", "std", "sum")),
    *(getattr(feature_selection, name) for name in ("chi2", "f_classif", "f_regression")),
    feature_selection.mutual_info_classif,
    feature_selection.mutual_info_regression,
    feature_selection.r_regression,
    *(cast(Callable[..., object], get_score_function(scorer)) for scorer in _SCORERS),
    metrics.cohen_kappa_score,
    metrics.fbeta_score,
    check_array,  # Stored by trees and ensembles that have categorical features.
]
_SPLITTERS = [
    item
    for name, item in vars(model_selection).items()
    if isclass(item) and hasattr(item, "get_n_splits")
]
_KERNELS = [
    item for item in vars(kernels).values() if isclass(item) and issubclass(item, kernels.Kernel)
]
_NAMES = """
    sktemporalnoise._persistence.Record
    builtins.object
    datetime.date
    datetime.datetime
    datetime.timedelta
    datetime.timezone
    numpy.dtype
    numpy.floating
    numpy.integer
    numpy.number
    scipy.sparse._csc.csc_array
    scipy.sparse._csc.csc_matrix
    scipy.sparse._csr.csr_array
    scipy.sparse._csr.csr_matrix
    sklearn._loss.loss.HalfTweedieLoss
    sklearn._loss.loss.HalfTweedieLossIdentity
    sklearn.calibration._CalibratedClassifier
    sklearn.calibration._SigmoidCalibration
    sklearn.calibration._TemperatureScaling
    sklearn.compose._column_transformer.make_column_selector
    sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor
    sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace
    sklearn.impute._iterative.IterativeImputer
    sklearn.impute._iterative._ImputerTriplet
    sklearn.metrics._dist_metrics.EuclideanDistance64
    sklearn.metrics._dist_metrics.ManhattanDistance64
    sklearn.metrics._scorer._CurveScorer
    sklearn.metrics._scorer._MultimetricScorer
    sklearn.metrics._scorer._PassthroughScorer
    sklearn.metrics._scorer._Scorer
    sklearn.model_selection._search_successive_halving.HalvingGridSearchCV
    sklearn.model_selection._search_successive_halving.HalvingRandomSearchCV
    sklearn.multiclass._ConstantPredictor
    sklearn.neighbors._ball_tree.BallTree
    sklearn.neighbors._kd_tree.KDTree
    sklearn.neural_network._stochastic_optimizers.AdamOptimizer
    sklearn.neural_network._stochastic_optimizers.SGDOptimizer
    sklearn.tree._tree.Tree
    sklearn.utils._bunch.Bunch
    sklearn.utils._metadata_requests.MetadataRequest
    sklearn.utils._metadata_requests.MethodMetadataRequest
    zoneinfo.ZoneInfo
"""
# As strings, or skops would convert them again for each node of the archive.
_DEFINITIONS: list[Callable[..., object]] = [*_FUNCTIONS, *_SPLITTERS, *_KERNELS]
_TRUSTED = _NAMES.split() + [f"{item.__module__}.{item.__name__}" for item in _DEFINITIONS]


class UnsupportedContentError(ValueError):
    """An archive is intact, but has content that this installation does not load."""


def dump_skops(records: object) -> io.BytesIO:
    """Return a skops archive. The lowest compression level is the fastest."""
    return io.BytesIO(dumps(records, compression=ZIP_DEFLATED, compresslevel=1))


def read_member(archive: ZipFile, name: str) -> bytes:
    """Return a member's content, decompressing little more than its declared size."""
    # `ZipFile.read` decompresses the whole stream before it truncates to the declared size.
    content = io.BytesIO()
    with archive.open(name) as member:
        shutil.copyfileobj(member, content)
    return content.getvalue()


def load_skops(archive: ZipFile) -> object:
    """Check an archive against the allow-list, and construct its object.

    skops has no hook for migrations, so it is given a copy of the archive in which the state of
    each scikit-learn object is wrapped in a record. Decoding that record migrates the state.
    """
    schema = json.loads(read_member(archive, _SCHEMA_MEMBER), object_hook=_wrap_sklearn_state)
    if schema["protocol"] > _PROTOCOL:
        raise UnsupportedContentError(
            f"It has skops protocol {schema['protocol']}, and the installed skops reads protocols "
            f"up to {_PROTOCOL}. Upgrade skops to {schema['_skops_version']} or later."
        )
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as unpacked:
        unpacked.writestr(_SCHEMA_MEMBER, json.dumps(schema))
        for name in set(archive.namelist()) - {_SCHEMA_MEMBER}:
            unpacked.writestr(name, read_member(archive, name))
    try:
        return load(buffer, trusted=_TRUSTED)
    except UntrustedTypesFoundException as error:
        # The rest of the message recommends skops's `trusted` parameter, which `load` lacks.
        names = str(error).splitlines()[0].partition(": ")[2]
        raise UnsupportedContentError(f"These names are not on the allow-list: {names}") from None


def _wrap_sklearn_state(node: State) -> State:
    loader = node.get("__loader__")
    if loader not in ("ObjectNode", "TreeNode") or not node["__module__"].startswith("sklearn."):
        return node
    saved_name = node["__class__"]
    module, name = REPLACED_CLASSES.get(saved_name, (node["__module__"], saved_name))
    node.update(__module__=module, __class__=name)

    def wrap_node(state: State) -> State:
        record: State = json.loads(_RECORD_TEMPLATE)
        fields = record["content"]["content"][-1]["content"]
        for field, value in {"module": module, "name": name, "saved_name": saved_name}.items():
            fields[field]["content"] = json.dumps(value)
        fields["state"] = state
        return record

    node["content"] = wrap_node(node["content"])
    if loader == "TreeNode":
        node["__reduce__"]["args"] = wrap_node(node["__reduce__"]["args"])
    return node


def _create_record_template() -> str:
    """Return skops's JSON for a record, without the ids by which skops merges equal nodes."""
    fields = dict.fromkeys(["module", "name", "saved_name", "state"])
    with ZipFile(dump_skops(create_record(SKLEARN_RECORD, fields))) as archive:
        schema = json.loads(
            archive.read(_SCHEMA_MEMBER),
            object_hook=lambda node: {key: node[key] for key in node if key != "__id__"},
        )
    return json.dumps(schema)


_RECORD_TEMPLATE = _create_record_template()
_PROTOCOL = json.loads(_RECORD_TEMPLATE)["protocol"]
