"""Score every step out of fold with one ensemble, whose members each hold out a fold."""

from dataclasses import replace

import numpy as np

from .._data import MISSING, LabelledSequences, Windows
from .._noise_model import NoiseFunction
from ..nn._scoring import compute_logits
from ..nn._threads import limit_library_threads
from ._gru import GRUClassifier
from ._tenor import TenorClassifier

# The label chain carries evidence over long ranges, so a small network on short windows suffices.
_NETWORK = {
    "bidirectional": True,
    "hidden_size": 8,
    "window_size": 16,
    "patience": 30,
}
# An uncorrected network of that size gains little from training on more labels than this.
_MAX_TRAINING_LABELS = 250_000


def score_out_of_fold(
    data: LabelledSequences, folds: np.ndarray, learn_noise: bool, **params: object
) -> tuple[np.ndarray, NoiseFunction | None]:
    """Return each step's logits and, with `learn_noise`, the Q(t) that they are corrected for.

    `folds` has the fold of each step, and is constant within each segment of `data`.
    """
    model = TenorClassifier() if learn_noise else GRUClassifier()
    model.set_params(n_members=int(folds.max()) + 1, **_NETWORK, **params)
    if not learn_noise:
        n_epochs = -(-_MAX_TRAINING_LABELS // int(np.count_nonzero(data.labels != MISSING)))
        model.max_epochs = min(model.max_epochs, n_epochs)
    model.classes_, model.n_features_in_ = data.classes, data.X.n_features
    training = model._prepare_training(data, model._init_callback_context(max_subtasks=None))
    training.split = replace(training.split, folds=folds[training.split.windows.starts])
    windows, kept = Windows.from_sliding(data.offsets, model._window_size, look_ahead=True)
    scores, noise = np.empty((len(folds), len(data.classes))), None
    with limit_library_threads(model.net_.module_[0]):
        model._train_network(training)
        if learn_noise:
            noise = model._make_noise_function(training, model._estimate_noise(training))
        for fold in np.unique(folds).tolist():
            own = folds[windows.starts] == fold
            scores[kept[own].get_steps()] = compute_logits(
                [model.net_.module_[fold]], windows[own], kept[own], training.read_features
            )
    return scores, noise
