"""The mathematics of the corrected losses and of the forms of Q(t)."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from sktemporalnoise.nn import (
    BackwardSequenceLoss,
    FixedNoise,
    ForwardSequenceLoss,
    FreeNoise,
    MLPNoise,
    SplineNoise,
)
from sktemporalnoise.nn._losses import compute_step_losses
from sktemporalnoise.nn._objective import Objective, Targets

Q = torch.tensor(
    [
        [[0.6, 0.3, 0.1], [0.0, 0.8, 0.2], [0.25, 0.05, 0.7]],
        [[0.9, 0.0, 0.1], [0.4, 0.5, 0.1], [0.1, 0.1, 0.8]],
    ],
    dtype=torch.float64,
)
LOSSES = [ForwardSequenceLoss(), BackwardSequenceLoss()]


def sample_normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def compute_loss_at(loss, logits, label, step):
    return loss(logits[None], torch.tensor([label]), Q, torch.tensor([step]))


@pytest.mark.parametrize("step", [0, 1])
@pytest.mark.parametrize("true", [0, 1, 2])
def test_backward_loss_is_unbiased_for_the_clean_loss(step, true):
    logits = sample_normal(3)
    mean = sum(
        Q[step, true, j] * compute_loss_at(BackwardSequenceLoss(), logits, j, step)
        for j in range(3)
    )
    torch.testing.assert_close(mean, cross_entropy(logits, torch.tensor(true)))


@pytest.mark.parametrize("step", [0, 1])
def test_forward_loss_is_least_at_the_clean_posterior(step):
    clean = torch.tensor([0.2, 0.7, 0.1], dtype=torch.float64)
    noisy, logits = clean @ Q[step], torch.zeros(3, dtype=torch.float64, requires_grad=True)
    for _ in range(400):
        risk = sum(
            noisy[j] * compute_loss_at(ForwardSequenceLoss(), logits, j, step) for j in range(3)
        )
        logits = logits - 8 * torch.autograd.grad(risk, logits)[0]
    torch.testing.assert_close(logits.softmax(0), clean, atol=1e-3, rtol=0)


@pytest.mark.parametrize("loss", LOSSES)
def test_without_noise_both_are_cross_entropy_over_the_labelled_steps(loss):
    logits, y = 50 * sample_normal(2, 4, 3), torch.tensor([[0, -1, 2, 1], [-1, -1, 1, 0]])
    expected = cross_entropy(logits.mT, y, ignore_index=-1)
    torch.testing.assert_close(loss(logits, y, torch.eye(3, dtype=torch.float64)), expected)
    assert loss(logits, torch.full((2, 4), -1), Q[0]) == 0


@pytest.mark.parametrize("loss", LOSSES)
def test_each_step_follows_its_own_matrix(loss):
    logits, y = sample_normal(1, 2, 3), torch.tensor([[2, 1]])
    separately = compute_loss_at(loss, logits[0, 0], 2, 0) + compute_loss_at(
        loss, logits[0, 1], 1, 1
    )
    torch.testing.assert_close(loss(logits, y, Q), separately / 2)


@pytest.mark.parametrize("rate", [0.49, 0.4999, 0.5])
def test_backward_loss_stays_finite_as_noise_nears_one_half(rate):
    singular = torch.tensor([[1 - rate, rate], [rate, 1 - rate]], dtype=torch.float64)
    assert (
        BackwardSequenceLoss()(sample_normal(1, 4, 2), torch.tensor([[0, 1, 1, 0]]), singular).abs()
        < 200
    )


@pytest.mark.parametrize(
    "module",
    [
        SplineNoise(np.random.default_rng(0).dirichlet(np.ones(4), 6), 3),
        MLPNoise(np.linspace(0, 1, 6), 3, seed=0),
        FreeNoise(6, 3),
        FixedNoise(Q.repeat(3, 1, 1).numpy()),
    ],
    ids=lambda module: type(module).__name__,
)
def test_noise_modules_are_row_stochastic_whatever_their_weights(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += sample_normal(*parameter.shape)
    matrices = module()
    assert matrices.shape == (6, 3, 3)
    assert (matrices >= 0).all()
    torch.testing.assert_close(matrices.sum(-1), torch.ones(6, 3))


@pytest.mark.parametrize(
    ("volume", "measure"),
    [
        ("frobenius", lambda Q: np.linalg.norm(Q, axis=(1, 2))),
        ("logdet", lambda Q: np.linalg.slogdet(Q)[1]),
    ],
)
def test_objective_is_the_augmented_lagrangian(volume, measure):
    noise = FreeNoise(2, 3)
    noise.logits.data += sample_normal(2, 3, 3)
    objective = Objective(noise, volume=volume, volume_weight=0.5)
    objective.multiplier, objective.penalty = 2.0, 3.0
    logits, y, steps = (
        sample_normal(4, 3).float(),
        torch.tensor([0, 1, 2, 1]),
        torch.tensor([0, 1, 0, 1]),
    )
    risk = ForwardSequenceLoss()(logits, y, noise(), steps).item()
    expected = 0.5 * measure(noise().detach().numpy()).mean() + 2 * risk + 1.5 * risk**2

    def compute_risk(targets, is_cross_entropy):
        return compute_step_losses(logits, targets, is_cross_entropy).mean()

    targets = Targets(3 * steps + y, torch.full([4], 0.25), None)
    assert objective(compute_risk, targets).item() == pytest.approx(expected, abs=1e-3)
    assert objective.eval()(compute_risk, targets).item() == pytest.approx(risk)
