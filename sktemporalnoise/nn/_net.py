"""The one training loop: skorch's, over batches of windows."""

from collections.abc import Iterable
from functools import partial
from typing import Self

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping, PrintLog
from torch import Tensor

from ._batches import Batch, TrainingBatches, ValidationBatches
from ._callbacks import StopTraining
from ._gru import convert_to_numpy
from ._losses import compute_step_losses
from ._noise import FixedNoise
from ._objective import Objective, Targets

type StageBatches = tuple[TrainingBatches, ValidationBatches | None]


class SequenceNet(NeuralNet):
    """A skorch net whose module is an `Ensemble` and whose criterion is an `Objective`."""

    callbacks_: list[tuple[str, Callback]]

    def run_stage(self, batches: StageBatches, n_epochs: int, callbacks: list[Callback]) -> bool:
        """Train for up to `n_epochs`, adding `callbacks`. Return whether one of them stopped it."""
        user_callbacks, stopped = self.callbacks_, False
        self.callbacks_ = [*user_callbacks, *((type(item).__name__, item) for item in callbacks)]
        with torch.enable_grad():
            self.notify("on_train_begin", X=batches[0].dataset, y=None)
            try:
                self.fit_loop(batches, epochs=n_epochs)
            except StopTraining:
                stopped = True
            self.notify("on_train_end", X=batches[0].dataset, y=None)
        self.callbacks_ = user_callbacks
        self._set_training(False)
        # The optimizer itself stays, since a user's scheduler may have left settings in it.
        self.optimizer_.zero_grad()
        self.optimizer_.state.clear()
        return stopped

    def fix_noise(self, matrices: np.ndarray) -> None:
        """Make Q a constant in later training, given its value at the same knots."""
        self.criterion = Objective(FixedNoise(matrices), correction=self.criterion_.correction)
        self._initialize_criterion()
        del self.optimizer_.param_groups[1:]

    def get_noise_matrices(self) -> np.ndarray:
        """Return the criterion's Q at its knots."""
        return convert_to_numpy(self.criterion_.noise()).astype(float)

    # The rest overrides skorch's hooks.

    def get_default_callbacks(self) -> list[tuple[str, Callback]]:
        return [
            item for item in super().get_default_callbacks() if not isinstance(item[1], PrintLog)
        ]

    def initialize_optimizer(self, triggered_directly: None = None) -> Self:
        groups: list[dict[str, object]] = [{"params": list(self.module_.parameters())}]
        if noise := list(self.criterion_.parameters()):
            groups.append({"params": noise, "lr": self.criterion_.learning_rate, "weight_decay": 0})
        self.optimizer_ = self.optimizer(groups, lr=self.lr, **self.get_params_for("optimizer"))
        return self

    def get_split_datasets(self, X: StageBatches, y: None = None) -> StageBatches:
        return X

    def get_iterator[Batches: Iterable[object]](self, dataset: Batches, training: bool) -> Batches:
        return dataset

    def _set_training(self, training: bool = True) -> None:
        if self.module_.training != training or self.criterion_.training != training:
            super()._set_training(training)

    def infer(self, batch: Batch) -> Tensor:
        logits: Tensor = self.module_(batch.X.to(self.device), batch.lengths)
        return logits

    def get_loss(self, logits: Tensor, targets: Targets, X: Batch, training: bool) -> Tensor:
        targets = Targets._make(None if part is None else part.to(self.device) for part in targets)
        loss: Tensor = self.criterion_(partial(_compute_risk, logits, targets.weights), targets)
        return loss

    def notify(self, method_name: str, **kwargs: object) -> None:
        getattr(self, method_name)(self, **kwargs)
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **kwargs)
            except KeyboardInterrupt:
                if isinstance(callback, EarlyStopping):  # skorch's way to request a stop
                    raise StopTraining from None
                raise


def _compute_risk(
    logits: Tensor, weights: Tensor, targets: Tensor, is_cross_entropy: bool
) -> Tensor:
    return compute_step_losses(logits, targets, is_cross_entropy) @ weights
