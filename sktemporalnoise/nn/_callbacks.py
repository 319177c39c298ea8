"""The skorch callbacks of one stage of training."""

import math
from collections.abc import Callable

import numpy as np
import torch
from sklearn.callback import CallbackContext
from skorch import NeuralNet
from skorch.callbacks import Callback
from torch import Tensor
from tqdm.auto import tqdm

from ._batches import TrainingBatches, ValidationBatches

# A validation loss improves if it falls by this many nats for each bit of a label.
_TOLERANCE = 2e-3
# Progress slows as training goes on, so the patience is at least this share of the updates so far.
_RELATIVE_PATIENCE = 1 / 3
# The running average spans about this share of the updates so far.
_AVERAGED_SHARE = 0.25
# No loss or weight norm of a converging fit reaches this, and its square is finite in float32.
_DIVERGENCE_THRESHOLD = 1e15
# The constants of Algorithm 1: epochs per outer iteration, gamma and eta.
_MULTIPLIER_INTERVAL, _RISK_GROWTH, _PENALTY_GROWTH = 10, 2, 2


class StopTraining(Exception):
    """Ends training normally. skorch uses KeyboardInterrupt, which would hide a real Ctrl-C."""


class DivergenceCheck(Callback):
    """Raise an error as soon as the loss or a weight diverges."""

    def on_batch_end(self, net: NeuralNet, loss: Tensor, **_: object) -> None:
        self._check_value(net, loss)

    def on_train_end(self, net: NeuralNet, **_: object) -> None:
        parameters = [parameter for _, parameter in net.get_all_learnable_params()]
        self._check_value(net, torch.nn.utils.get_total_norm(parameters))

    def _check_value(self, net: NeuralNet, value: Tensor) -> None:
        if not abs(value.item()) < _DIVERGENCE_THRESHOLD:
            raise ValueError(
                f"Training diverged in epoch {len(net.history)} with learning_rate={net.lr}. "
                "Lower learning_rate, and use standardize=True."
            )


class WeightAveraging(Callback):
    """Validate with a running average of the weights, and end with it.

    Its span grows with the number of updates, so it suits short and long fits alike.
    """

    def on_train_begin(self, net: NeuralNet, **_: object) -> None:
        self._weights = [weight.detach() for weight in net.optimizer_.param_groups[0]["params"]]
        self._inactive = torch.foreach.clone(self._weights)
        self._n_updates, self._is_average_active = 0, False

    def on_batch_begin(self, net: NeuralNet, training: bool, **_: object) -> None:
        self.activate_average(not training)

    def on_batch_end(self, net: NeuralNet, training: bool, **_: object) -> None:
        if training:
            share = 1 / (1 + _AVERAGED_SHARE * self._n_updates)
            torch.foreach.lerp_(self._inactive, self._weights, share)
            self._n_updates += 1

    def on_train_end(self, net: NeuralNet, **_: object) -> None:
        self.activate_average(True)

    def activate_average(self, active: bool) -> None:
        """Load the averaged weights into the network, or else the optimizer's."""
        if active != self._is_average_active:
            replaced = torch.foreach.clone(self._weights)
            torch.foreach.copy_(self._weights, self._inactive)
            self._inactive, self._is_average_active = replaced, active


class ValidationStopping(Callback):
    """Stop when the validation loss has not improved for `patience` updates; keep the best state.

    It validates after each epoch. An epoch of more than `patience` updates is also validated at
    intervals of the geometric mean of the two, so long data need not be passed over even once.
    """

    def __init__(
        self,
        patience: int,
        batches: TrainingBatches,
        validation: ValidationBatches,
        averaging: WeightAveraging | None,
        n_classes: int,
    ) -> None:
        self._patience, self._batches, self._validation = patience, batches, validation
        self._averaging, self._tolerance = averaging, _TOLERANCE * math.log2(n_classes)
        n_intervals = math.ceil(math.sqrt(batches.n_batches / patience))
        self._interval = math.ceil(batches.n_batches / n_intervals)
        self._best_loss = self._reference_loss = math.inf
        self._n_updates = self._last_improvement = 0
        self._best_states: list[dict[str, Tensor]] = []

    def on_batch_end(self, net: NeuralNet, training: bool, **_: object) -> None:
        self._n_updates += training
        index = self._n_updates % self._batches.n_batches
        if training and index > 0 and index % self._interval == 0:
            if self._averaging is not None:
                self._averaging.activate_average(True)
            losses = [net.validation_step(batch)["loss"].item() for batch in self._validation]
            self._record_loss(net, float(np.mean(losses)))

    def on_epoch_end(self, net: NeuralNet, **_: object) -> None:
        self._record_loss(net, float(np.mean(net.history[-1, "batches", :, "valid_loss"])))
        if self._batches.stopped:
            raise StopTraining

    def on_train_end(self, net: NeuralNet, **_: object) -> None:
        for module, state in zip((net.module_, net.criterion_), self._best_states, strict=False):
            module.load_state_dict(state)

    def _record_loss(self, net: NeuralNet, loss: float) -> None:
        if loss < self._best_loss + _TOLERANCE / 4:  # Of equally good states, the later is better.
            self._best_loss = min(self._best_loss, loss)
            self._best_states = [
                {name: value.clone() for name, value in module.state_dict().items()}
                for module in (net.module_, net.criterion_)
            ]
        if loss < self._reference_loss - self._tolerance:
            self._reference_loss, self._last_improvement = loss, self._n_updates
        patience = max(self._patience, _RELATIVE_PATIENCE * self._last_improvement)
        self._batches.stopped = self._n_updates - self._last_improvement >= patience


class AugmentedLagrangian(Callback):
    """The schedule of Algorithm 1 in "Learning with Temporal Label Noise".

    Every ten epochs, the multiplier grows by the penalty times the loss, and the penalty doubles if
    the loss has more than doubled. Noisy labels keep the loss above zero, so the relative weight of
    the volume term decays.
    """

    def on_train_begin(self, net: NeuralNet, **_: object) -> None:
        self._previous_risk = math.inf

    def on_batch_end(self, net: NeuralNet, training: bool, **_: object) -> None:
        if training:
            net.history.record_batch("risk", net.criterion_.risk)

    def on_epoch_end(self, net: NeuralNet, **_: object) -> None:
        if len(net.history) % _MULTIPLIER_INTERVAL == 0:
            objective, risk = net.criterion_, float(np.mean(net.history[-1, "batches", :, "risk"]))
            objective.multiplier += objective.penalty * risk
            if risk > _RISK_GROWTH * self._previous_risk:
                objective.penalty *= _PENALTY_GROWTH
            self._previous_risk = risk


class ProgressBar(Callback):
    """Show the epochs of one stage of training, and their losses."""

    def __init__(self, description: str, n_epochs: int) -> None:
        self._bar = tqdm(desc=description, total=n_epochs, unit="epoch")

    def on_epoch_end(self, net: NeuralNet, **_: object) -> None:
        row = net.history[-1]
        losses = {key: row[key] for key in ("train_loss", "valid_loss") if key in row}
        self._bar.set_postfix(losses, refresh=False)
        self._bar.update()

    def on_train_end(self, net: NeuralNet, **_: object) -> None:
        self._bar.total = self._bar.n
        self._bar.close()


class EpochReporter(Callback):
    """Report each epoch to scikit-learn's callbacks as a subtask, and stop if one requests it."""

    def __init__(
        self, estimator: object, context: CallbackContext, get_attributes: Callable[[], object]
    ) -> None:
        self._estimator, self._context, self._get_attributes = estimator, context, get_attributes
        self.stop_requested = False

    def on_epoch_begin(self, net: NeuralNet, **_: object) -> None:
        self._task = self._context.subcontext(task_name="epoch")
        self._task.call_on_fit_task_begin(estimator=self._estimator)

    def on_epoch_end(self, net: NeuralNet, **_: object) -> None:
        self.stop_requested = self._task.call_on_fit_task_end(
            estimator=self._estimator, reconstruction_attributes=self._get_attributes
        )
        if self.stop_requested:
            raise StopTraining
