"""Convert the records of each earlier format to the next format.

Added and removed fields need no code here: see `Schema`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

lazy from .._noise_model import make_flip_matrix

# The values come from a file, so their types are known only at run time.
type State = dict[str, Any]

_FORMAT_1_CLIP_LIMIT = 8.0  # Where a GRU's inputs were clipped, in standard deviations.
# Format 1 named each field after its attribute. These are its private attributes.
_FORMAT_1_FIELD_NAMES = {
    "_chain": "chain",
    "_classes": "classes",
    "_column_names": "column_names",
    "_fitted_on_sequences": "fitted_on_sequences",
    "_flip_rates": "flip_rates",
    "_flips": "flips",
    "_grid": "grid",
    "_learned": "learned",
    "_matrices": "matrices",
    "_metadata_request": "metadata_request",
    "_moments": "moments",
    "_prototypes": "prototypes",
    "_scaling": "scaling",
    "_score_scale": "score_scale",
    "_scoring": "scoring",
    "_seed": "seed",
    "_sklearn_output_config": "output_config",
    "_window_size": "fitted_window_size",
}


def _migrate_format_1(name: str, state: State) -> tuple[str, State]:
    state = {_FORMAT_1_FIELD_NAMES.get(key, key): value for key, value in state.items()}
    if name == "Scaling":
        state = {"limit": _FORMAT_1_CLIP_LIMIT, "mean_": state["mean"], "scale_": state["scale"]}
        return "ClippingScaler", state
    if name == "NoiseTolerantHMM" and "feature_weight_" in state:
        state["prediction_weight_"] = state["feature_weight_"]
    # In format 1, a flipped label was equally likely to be any other class.
    elif name == "NoiseTolerantRSLVQ" and "flip_rates" in state:
        state["noise_matrix"] = make_flip_matrix(state.pop("flip_rates"), len(state["classes_"]))
    elif name == "FlipRates":
        shares, flipped = state.pop("share"), state.pop("flipped")
        state["joint"] = np.repeat(flipped[:, None] / (len(shares) - 1), len(shares), axis=1)
        np.fill_diagonal(state["joint"], shares - flipped)
    elif name == "FlipModel":
        state["destination_weights"] = np.ones(len(state["offset"]))
    return name, state


# MIGRATIONS[n] maps a record's name and fields in format n to those in format n + 1. It is called
# for every record, innermost first.
MIGRATIONS: dict[int, Callable[[str, State], tuple[str, State]]] = {1: _migrate_format_1}
