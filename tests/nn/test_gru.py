"""The compiled recurrence against torch's own."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from sktemporalnoise.nn import GRUNetwork
from sktemporalnoise.nn._gru import run_gru


def make_gru(hidden_size, n_layers, bidirectional):
    options = {"hidden_size": hidden_size, "n_layers": n_layers, "bidirectional": bidirectional}
    return GRUNetwork(5, 2, encoder_size=0, seed=0, **options).gru


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("lengths", [[6, 6, 6], [1, 9, 4, 1], [300]])
@pytest.mark.parametrize("shape", [(32, 1, False), (1, 1, False), (11, 3, False), (8, 2, True)])
def test_outputs_and_gradients_equal_those_of_torch(dtype, lengths, shape):
    gru, generator = make_gru(*shape).to(dtype), torch.Generator().manual_seed(1)
    X = (3 * torch.randn(sum(lengths), 5, generator=generator)).to(dtype).requires_grad_()
    ours = run_gru(gru, X, np.array(lengths))
    theirs = torch.cat([gru(x)[0] for x in X.split(lengths)])
    torch.testing.assert_close(ours, theirs, atol=2e-6, rtol=1e-5)

    upstream, inputs = (
        torch.randn(ours.shape, generator=generator).to(dtype),
        [X, *gru.parameters()],
    )
    gradients = [torch.autograd.grad(out, inputs, upstream) for out in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=5e-5, rtol=1e-4)


def test_saturated_gates_stay_exact_and_nan_stays_visible():
    gru = make_gru(4, 1, False)
    X = torch.tensor([[1e4] * 5, [-1e4] * 5, [np.nan] * 5])
    states = run_gru(gru, X, np.array([3]))
    torch.testing.assert_close(states[:2], gru(X[:2])[0])
    assert states[2].isnan().all()


def test_network_takes_a_batch_or_sequences_end_to_end():
    network = GRUNetwork(5, 3, bidirectional=True, seed=0)
    X = torch.randn(4, 7, 5, generator=torch.Generator().manual_seed(0))
    logits = network(X)
    torch.testing.assert_close(network(X.flatten(0, 1), [7] * 4), logits.flatten(0, 1))
    torch.testing.assert_close(network.double()(X.double()).float(), logits)
    with pytest.raises(ValueError, match="sum\\(lengths\\)"):
        network(X.flatten(0, 1), [7] * 5)


def test_the_wrong_number_of_features_is_refused():
    with pytest.raises(RuntimeError, match="input_size"):
        GRUNetwork(5, 3, encoder_size=0, seed=0)(torch.zeros(2, 7, 4))


def test_seeded_network_leaves_the_global_state_alone():
    before = torch.get_rng_state()
    first, second = (GRUNetwork(5, 3, seed=7) for _ in range(2))
    assert torch.equal(torch.get_rng_state(), before)
    assert isinstance(first.gru, nn.GRU)
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


VITERBI = """
import numpy as np
from sktemporalnoise._markov._viterbi import _run_viterbi, run_viterbi
run_viterbi(np.zeros((3, 2)), np.ones(2), np.ones((2, 2)), np.array([0, 3]))
print(len(_run_viterbi.stats.cache_hits))
"""


def test_a_second_process_reuses_the_compiled_code(tmp_path):
    assert [run_python(VITERBI, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)] == ["0", "1"]


def test_kernels_run_where_no_cache_can_be_written():
    assert run_python(VITERBI, NUMBA_CACHE_LOCATOR_CLASSES="ZipCacheLocator") == "0"
