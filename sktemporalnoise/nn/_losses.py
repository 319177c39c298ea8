"""The noise-corrected losses."""

import torch
from torch import Tensor, nn

# Singular values of Q below this, which two classes reach at 49.5% flips, count as zero.
_MIN_SINGULAR_VALUE = 0.01


def compute_step_losses(logits: Tensor, targets: Tensor, is_cross_entropy: bool) -> Tensor:
    """Return each row's ``-targets @ log(p)`` or else ``-log(targets @ p)``, for the softmax p."""
    # Classes go first: torch is several times slower along a short last axis.
    log_proba = logits.T.log_softmax(0)
    if is_cross_entropy:
        return -(log_proba * targets.T).sum(0)
    log_targets = targets.T.clamp(min=torch.finfo(targets.dtype).tiny).log()
    return -(log_proba + log_targets).contiguous().logsumexp(0)


def invert_noise(Q: Tensor) -> Tensor:
    """Return the pseudo-inverse of each matrix, which is finite where Q is almost singular."""
    inverse: Tensor = torch.linalg.pinv(Q, atol=_MIN_SINGULAR_VALUE)
    return inverse.contiguous()


def gather_rows(matrices: Tensor, rows: Tensor) -> Tensor:
    """Return rows of the stacked matrices, with a gradient that is deterministic."""
    table = matrices.flatten(end_dim=-2)
    return table[rows] if table.is_cuda else table.index_select(0, rows)


class _SequenceLoss(nn.Module):
    _is_backward: bool

    def forward(self, logits: Tensor, y: Tensor, Q: Tensor, steps: Tensor | None = None) -> Tensor:
        """Return the mean loss over the labelled steps.

        Parameters
        ----------
        logits : Tensor of shape (n_sequences, n_steps, n_classes)
            Scores of the true classes. With `steps`, the leading axes are arbitrary.
        y : Tensor of shape (n_sequences, n_steps)
            Observed class indices, negative where the label is missing.
        Q : Tensor of shape (n_times, n_classes, n_classes) or (n_classes, n_classes)
            ``Q[t, i, j] = P(observed j | true i)``.
        steps : Tensor shaped like `y`, default=None
            Which matrix of Q each label follows; by default, its index in the sequence.

        Returns
        -------
        loss : Tensor of shape ()
            Zero if no step has a label.
        """
        n_classes = logits.shape[-1]
        if steps is None:
            steps = torch.arange(y.shape[-1], device=y.device) * (Q.ndim == 3)
        rows = (steps * n_classes + y.clamp(min=0)).flatten()
        targets = gather_rows(invert_noise(Q) if self._is_backward else Q.mT, rows)
        losses = compute_step_losses(logits.reshape(-1, n_classes), targets, self._is_backward)
        labelled = y.flatten() >= 0
        return losses.where(labelled, 0).sum() / labelled.sum().clamp(min=1)


class ForwardSequenceLoss(_SequenceLoss):
    """The negative log-likelihood of the observed labels, ``-log (Q(t).T @ p)[y]``.

    Its expectation is minimal when `p` is the posterior of the true labels.

    Examples
    --------
    >>> import torch
    >>> from sktemporalnoise.nn import ForwardSequenceLoss
    >>> Q = torch.tensor([[0.9, 0.1], [0.3, 0.7]])
    >>> ForwardSequenceLoss()(torch.zeros(1, 3, 2), torch.tensor([[0, 0, -1]]), Q).neg().exp()
    tensor(0.6000)
    """

    _is_backward = False


class BackwardSequenceLoss(_SequenceLoss):
    """The cross-entropies of all classes, mixed by the inverse of Q(t).

    Its expectation is the cross-entropy of the true labels. Where Q(t) is almost singular, the
    pseudo-inverse keeps it finite.

    Examples
    --------
    >>> import torch
    >>> from sktemporalnoise.nn import BackwardSequenceLoss
    >>> Q = torch.tensor([[0.9, 0.1], [0.3, 0.7]])
    >>> BackwardSequenceLoss()(torch.zeros(1, 3, 2), torch.tensor([[0, 1, -1]]), Q).neg().exp()
    tensor(0.5000)
    """

    _is_backward = True
