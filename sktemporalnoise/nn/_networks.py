"""The networks that score each step's true class."""

import copy

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ._gru import run_gru
from ._init import make_layer, make_linear_layer, make_torch_generator


class GRUNetwork(nn.Module):
    """Score the true class of each step: a per-step encoder, a GRU, and a linear head over both.

    On a CPU the recurrence is compiled, and several times faster than `torch.nn.GRU`'s own.

    Parameters
    ----------
    n_features : int
        The number of features at each step.
    n_classes : int
        The number of classes.
    hidden_size : int, default=32
        The size of the GRU's state.
    n_layers : int, default=1
        The number of stacked GRU layers.
    bidirectional : bool, default=False
        Whether the GRU also reads the sequence backwards.
    encoder_size : int, default=96
        The width of the encoder. With 0, the network is a plain GRU and a linear head.
    seed : int, default=None
        Seeds the initial weights. By default they come from torch's global random state.

    Examples
    --------
    >>> import torch
    >>> from sktemporalnoise.nn import GRUNetwork
    >>> network = GRUNetwork(n_features=5, n_classes=3, seed=0)
    >>> network(torch.zeros(4, 20, 5)).shape
    torch.Size([4, 20, 3])
    >>> network(torch.zeros(27, 5), lengths=[20, 7]).shape
    torch.Size([27, 3])
    """

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        *,
        hidden_size: int = 32,
        n_layers: int = 1,
        bidirectional: bool = False,
        encoder_size: int = 96,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        generator = make_torch_generator(seed)
        self.encoder = (
            make_linear_layer(n_features, encoder_size, generator) if encoder_size else None
        )
        sizes = encoder_size or n_features, hidden_size, n_layers
        self.gru = make_layer(
            lambda: nn.GRU(*sizes, bidirectional=bidirectional), hidden_size**-0.5, generator
        )
        self.head = make_linear_layer(
            encoder_size + hidden_size * (1 + bidirectional), n_classes, generator
        )

    def forward(self, X: Tensor, lengths: ArrayLike | None = None) -> Tensor:
        """Return the logits, shaped like `X` but for the last axis.

        Parameters
        ----------
        X : Tensor of shape (n_sequences, n_steps, n_features) or (sum(lengths), n_features)
            Sequences of one length, or of any lengths concatenated.
        lengths : array-like of shape (n_sequences,), default=None
            Their lengths, in the second case.

        Returns
        -------
        logits : Tensor
            The scores of the true classes.
        """
        if X.ndim == 3 and lengths is None:
            rows = self.forward(X.flatten(0, 1), np.full(len(X), X.shape[1]))
            return rows.reshape(*X.shape[:2], -1)
        lengths = np.array(len(X) if lengths is None else lengths, dtype=np.intp, ndmin=1)
        if X.ndim != 2 or lengths.sum() != len(X) or lengths.min() < 1:
            raise ValueError(
                "X needs shape (n_sequences, n_steps, n_features) or, with positive lengths, "
                f"(sum(lengths), n_features). Got shape {tuple(X.shape)} and lengths={lengths}."
            )
        if self.encoder is None:
            features = run_gru(self.gru, X, lengths)
        else:
            encoded = self.encoder(X).relu_()
            features = torch.cat([encoded, run_gru(self.gru, encoded, lengths)], dim=1)
        logits: Tensor = self.head(features)
        return logits


class BackboneNetwork(nn.Module):
    """A user's module, which encodes each step of a batch, and a linear head."""

    def __init__(self, backbone: nn.Module, n_features: int, n_classes: int, seed: int) -> None:
        super().__init__()
        if isinstance(backbone, type):
            raise TypeError(
                f"module needs an instance, such as {backbone.__name__}(...), not a class."
            )
        self.backbone = copy.deepcopy(backbone).cpu().float().eval()
        with torch.no_grad():
            states = self._run_backbone(torch.zeros(2, 16, n_features).float())
        self.head = make_linear_layer(states.shape[-1], n_classes, make_torch_generator(seed))
        self.train()

    def _run_backbone(self, X: Tensor) -> Tensor:
        output = self.backbone(X)
        states: Tensor = output[0] if isinstance(output, tuple) else output
        if (
            states.ndim != 3
            or states.shape[:2] != X.shape[:2]
            or not getattr(self.backbone, "batch_first", True)
        ):
            raise ValueError(
                "module must map (n_sequences, n_steps, n_features) to (n_sequences, n_steps, "
                f"n_outputs), but from {tuple(X.shape)} it gave {tuple(states.shape)}. Recurrent "
                "layers need batch_first=True."
            )
        return states

    def forward(self, X: Tensor, lengths: np.ndarray) -> Tensor:
        """Score each step. Sequences of one length go together, so the backbone sees no padding."""
        starts = lengths.cumsum() - lengths
        logits = X.new_empty(len(X), self.head.out_features)
        for length in np.unique(lengths):
            steps = torch.from_numpy(starts[lengths == length, None] + np.arange(length))
            logits[steps] = self.head(self._run_backbone(X[steps]))
        return logits


class Ensemble(nn.ModuleList):
    """Networks that are trained simultaneously, each on its own windows."""

    def forward(self, X: Tensor, lengths: list[np.ndarray]) -> Tensor:
        """Score each step with the member whose window it is in."""
        parts = X.split_with_sizes([int(member_lengths.sum()) for member_lengths in lengths])
        inputs = zip(self, parts, lengths, strict=True)
        return torch.cat([member(x, x_lengths) for member, x, x_lengths in inputs if len(x)])
