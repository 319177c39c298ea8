"""The noise function Q(t), and its estimation from class scores and observed labels."""

from ._annotator_noise import estimate_noise_functions
from ._annotators import AnnotatorFit, AnnotatorModel, fit_annotator_model
from ._bursts import compute_reuse_ratios
from ._calibration import Calibration, fit_calibration, select_last_near_best
from ._chain_fit import fit_chain, fit_chain_and_noise, restrict_chain, shrink_unsupported_noise
from ._comparison import align_noise_functions, select_reference_noise
from ._constant import (
    FLIP_RATE_CONSTRAINT,
    compute_chance_rate,
    compute_destination_weights,
    compute_max_flip_rate,
    estimate_flip_matrix,
    make_constant_noise,
    make_flip_matrix,
    read_flip_rates,
)
from ._function import NoiseFunction, NoiseLike, as_noise_function
from ._grid import TimeGrid
from ._label_chain import LabelChain, infer_true_labels
from ._scored_labels import ScoredLabels, compute_softmax
from ._smoothing import count_labels, join_noise, smooth_noise, split_noise
from ._statistics import estimate_dispersion, sum_by_index
from ._stepwise import (
    compute_log_likelihood,
    compute_stepwise_posterior,
    fit_scale,
    warn_if_uninformative,
)
from ._tracks import get_annotations
