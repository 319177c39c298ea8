"""Forms of the noise function. Called with no argument, each returns Q at all of its times."""

from itertools import pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ._init import make_linear_layer, make_torch_generator

# Training starts midway between no noise and random binary labels. `FreeNoise` halves its rate.
_INITIAL_SPLINE_RATE, _INITIAL_FREE_RATE = 0.25, 0.4
# Keeps the initial Q far from singular when the classes are imbalanced.
_MAX_RESAMPLED_SHARE = 0.8


def _convert_to_tensor(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float32))


def _make_initial_logits(
    n_rows: int, n_classes: int, shares: ArrayLike | None, rate: float
) -> nn.Parameter:
    """Start as if labels were resampled until the most frequent class flips at `rate`.

    A rare class then starts neither as pure noise nor as the errors of the frequent class.
    """
    shares = np.full(n_classes, 1 / n_classes) if shares is None else np.asarray(shares)
    resampled = min(rate / (1 - shares.max()), _MAX_RESAMPLED_SHARE)
    Q = (1 - resampled) * np.eye(n_classes) + resampled * shares
    return nn.Parameter(_convert_to_tensor(np.log(Q)).repeat(n_rows, 1, 1))


def _make_diagonally_dominant(logits: Tensor) -> Tensor:
    """Return (I + softmax) / 2, whose diagonal is above one half."""
    return (logits.softmax(-1) + torch.eye(logits.shape[-1]).to(logits)) / 2


class SplineNoise(nn.Module):
    """Q(t) as the row-wise softmax of a spline, which can express any flip rate.

    Parameters
    ----------
    basis : array-like of shape (n_times, n_functions)
        B-splines, or any functions that sum to 1, at each time.
    n_classes : int
        The number of classes.
    shares : array-like of shape (n_classes,), default=None
        Each class's share of the observed labels, which shapes the initial Q. By default, equal.

    Examples
    --------
    >>> import numpy as np
    >>> from sktemporalnoise.nn import SplineNoise
    >>> u = np.linspace(0, 1, 100)
    >>> SplineNoise(np.column_stack([1 - u, u]), n_classes=3)().shape
    torch.Size([100, 3, 3])
    """

    basis: Tensor

    def __init__(self, basis: ArrayLike, n_classes: int, shares: ArrayLike | None = None) -> None:
        super().__init__()
        self.register_buffer("basis", _convert_to_tensor(basis))
        self.logits = _make_initial_logits(
            self.basis.shape[1], n_classes, shares, rate=_INITIAL_SPLINE_RATE
        )

    def forward(self) -> Tensor:
        """Return Q, with shape (n_times, n_classes, n_classes)."""
        return torch.softmax(torch.tensordot(self.basis, self.logits, 1), -1)


class MLPNoise(nn.Module):
    """Q(t) as a deep network of time, with flip rates below one half: the form in the paper.

    Parameters
    ----------
    times : array-like of shape (n_times,) or (n_times, n_inputs)
        The network's input at each time, best scaled to about [0, 1].
    n_classes : int
        The number of classes.
    n_layers : int, default=10
        The number of hidden layers.
    width : int, default=64
        The size of each.
    seed : int, default=None
        Seeds the initial weights. By default they come from torch's global random state.
    """

    times: Tensor

    def __init__(
        self,
        times: ArrayLike,
        n_classes: int,
        *,
        n_layers: int = 10,
        width: int = 64,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        inputs, generator = _convert_to_tensor(times), make_torch_generator(seed)
        self.register_buffer("times", inputs.reshape(len(inputs), -1))
        self.n_classes = n_classes
        self.layers = nn.Sequential()
        for n_inputs, n_outputs in pairwise([self.times.shape[1], *[width] * n_layers]):
            layer = make_linear_layer(n_inputs, n_outputs, generator)
            # With torch's usual scale, time would fade out before the tenth layer.
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu", generator=generator)
            self.layers.extend([layer, nn.ReLU()])
        self.layers.append(make_linear_layer(width, n_classes**2, generator))

    def forward(self) -> Tensor:
        """Return Q, with shape (n_times, n_classes, n_classes)."""
        return _make_diagonally_dominant(
            self.layers(self.times).view(-1, self.n_classes, self.n_classes)
        )


class FreeNoise(nn.Module):
    """A separate matrix for each time, with flip rates below one half, as in VolMinNet.

    Parameters
    ----------
    n_times : int
        The number of matrices.
    n_classes : int
        The number of classes.
    shares : array-like of shape (n_classes,), default=None
        Each class's share of the observed labels, which shapes the initial Q. By default, equal.
    """

    def __init__(self, n_times: int, n_classes: int, shares: ArrayLike | None = None) -> None:
        super().__init__()
        self.logits = _make_initial_logits(n_times, n_classes, shares, rate=_INITIAL_FREE_RATE)

    def forward(self) -> Tensor:
        """Return Q, with shape (n_times, n_classes, n_classes)."""
        return _make_diagonally_dominant(self.logits)


class FixedNoise(nn.Module):
    """A known Q(t), with nothing to learn.

    Parameters
    ----------
    matrices : array-like of shape (n_times, n_classes, n_classes)
        Q at each time. A `NoiseFunction` is accepted.
    """

    matrices: Tensor

    def __init__(self, matrices: ArrayLike) -> None:
        super().__init__()
        self.register_buffer("matrices", _convert_to_tensor(matrices))

    def forward(self) -> Tensor:
        """Return Q, with shape (n_times, n_classes, n_classes)."""
        return self.matrices
