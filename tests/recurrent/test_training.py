"""The options and the training that the four GRU classifiers share."""

import copy
import tracemalloc
from itertools import compress

import numpy as np
import pytest
import torch
from sklearn.callback import FitCallback
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, cross_validate
from skorch.callbacks import Callback, EarlyStopping, GradientNormClipping, LRScheduler
from torch import nn

from sktemporalnoise import (
    AnchorTimeClassifier,
    GRUClassifier,
    TemporalLabelNoise,
    TenorClassifier,
    VolMinTimeClassifier,
)
from sktemporalnoise.compose import WindowedClassifier
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.preprocessing import WindowFeatures

ALL = [GRUClassifier, TenorClassifier, VolMinTimeClassifier, AnchorTimeClassifier]
QUICK = {"max_epochs": 4, "n_members": 1, "random_state": 0}
PAPER = {
    "encoder_size": 0,
    "standardize": False,
    "random_crops": False,
    "weight_decay": 0,
    "average_weights": False,
    "early_stopping": False,
    "batch_size": 16,
    "max_epochs": 20,
    "random_state": 0,
}
X, CLEAN = make_hmm_sequences(40, 20, 4, variance=0.2, random_state=0)
Y = TemporalLabelNoise("linear", rate=0.2, random_state=0).fit_transform(CLEAN)


@pytest.mark.parametrize(
    "model",
    [
        TenorClassifier(
            noise_model="mlp",
            volume="frobenius",
            volume_weight=1,
            penalty=20,
            refine=False,
            **PAPER,
        ),
        VolMinTimeClassifier(n_bins=None, **PAPER),
        VolMinTimeClassifier(volume="frobenius", penalty=20, **PAPER),
        AnchorTimeClassifier(
            n_bins=None, quantile=0.97, recalibrate=False, warmup_epochs=8, **PAPER
        ),
    ],
)
def test_the_papers_settings_run_every_epoch_on_all_the_data(model):
    assert model.fit(X, Y).score(X, CLEAN) > 0.9
    assert model.n_iter_ == 20
    assert sum(model.net_.history[-1, "batches", :, "train_batch_size"]) == Y.size


def test_the_multiplier_grows_by_the_loss_every_ten_epochs():
    net = TenorClassifier(refine=False, **PAPER).fit(X, Y).net_
    risks = [np.mean(net.history[epoch, "batches", :, "risk"]) for epoch in (9, 19)]
    assert net.criterion_.multiplier == pytest.approx(1 + sum(risks))


@pytest.mark.parametrize("bidirectional", [False, True])
def test_only_a_bidirectional_network_looks_ahead(bidirectional):
    model = GRUClassifier(bidirectional=bidirectional, n_layers=2, **QUICK).fit(X, Y)
    long = X.reshape(1, -1, 4)
    start = model.predict_proba(long[:, :333])
    assert np.allclose(start, model.predict_proba(long)[:, :333], atol=1e-5) != bidirectional


def test_the_recurrence_remembers():
    delayed = np.roll(CLEAN, 1, axis=1)
    model = GRUClassifier(n_members=1, random_state=0).fit(X, delayed)
    assert (model.predict(X) == delayed)[:, 1:].mean() > 0.93


@pytest.mark.parametrize("cls", ALL[1:])
def test_one_long_recording(cls):
    X, clean = make_hmm_sequences(1, 4000, 4, variance=0.3, persistence=0.9, random_state=0)
    noise = TemporalLabelNoise("linear", rate=0.25, random_state=0).fit(clean)
    model = cls(n_members=1, random_state=0).fit(X, noise.transform(clean))
    assert model.score(X, clean) > 0.95
    assert np.abs(np.asarray(model.noise_function_) - noise.noise_function_).mean() < 0.08


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("cls", ALL[1:])
def test_a_class_in_one_sequence_only_is_learned(cls, seed):
    features, y = X.copy(), Y.copy()
    features[5], y[5] = features[5] - 4, 2
    model = cls(random_state=seed).fit(features, y)
    assert (model.predict(features)[5] == 2).mean() > 0.9
    assert (model.label_posterior(features, y)[5, :, 2] > 0.5).all()


def test_two_labels_are_enough_to_fit():
    model = TenorClassifier(random_state=0).fit([[[0.0], [1.0]]], [[0, 1]])
    assert np.isfinite(model.predict_proba([[[0.0], [1.0]]])).all()


def test_a_block_of_sentinel_values_costs_no_accuracy():
    glitched = X.copy()
    glitched[0] = -9999
    scores = [TenorClassifier(random_state=0).fit(x, Y).score(X, CLEAN) for x in (X, glitched)]
    assert scores[1] > scores[0] - 0.02


def test_reaching_max_epochs_warns():
    with pytest.warns(ConvergenceWarning, match="max_epochs=1"):
        assert not GRUClassifier(max_epochs=1).fit(X, Y).converged_
    assert GRUClassifier(random_state=0).fit(X, Y).converged_


def test_uninformative_features_warn():
    with pytest.warns(UserWarning, match="no better than the class shares"):
        TenorClassifier(random_state=0).fit(np.random.default_rng(1).normal(size=X.shape), Y)


def test_scikit_learn_callbacks_see_each_epoch():
    class EpochCounter(FitCallback):
        n_epochs = 0

        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context):
            self.n_epochs += context.task_name == "epoch"
            return self.n_epochs == 2

    model = GRUClassifier(**QUICK).set_callbacks(counter := EpochCounter()).fit(X, Y)
    assert model.n_iter_ == counter.n_epochs == 2


def test_a_fitted_model_can_be_copied_and_returned_from_a_worker():
    model = TenorClassifier(**QUICK).fit(X, Y)
    np.testing.assert_array_equal(copy.deepcopy(model).predict_proba(X), model.predict_proba(X))
    results = cross_validate(model, X, Y, cv=KFold(2), n_jobs=2, return_estimator=True)
    assert results["estimator"][0].score(X, CLEAN) > 0.85


def test_a_huge_outlier_does_not_flatten_its_feature():
    spiked = X.copy()
    spiked[0, 0] = 1e9
    assert GRUClassifier(**QUICK).fit(spiked, Y).score(spiked, CLEAN) > 0.9


def test_memory_does_not_grow_with_the_size_of_a_memmap(tmp_path):
    features = np.memmap(tmp_path / "X", np.float32, "w+", shape=(600, 100, 200))
    y = np.random.default_rng(0).integers(2, size=(600, 100))
    features[..., 0] = y
    model = TenorClassifier(encoder_size=4, hidden_size=2, **QUICK | {"max_epochs": 1})
    peaks = []
    for n in (5, 300, 600):  # The first only compiles.
        tracemalloc.start()
        score = model.fit(features[:n], y[:n]).score(features[:n], y[:n])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert score > 0.9
    assert peaks[2] - peaks[1] < features[300:].nbytes / 4


@pytest.mark.parametrize(
    "backbone", [nn.LSTM(4, 8, batch_first=True, bidirectional=True), nn.Linear(4, 8)]
)
def test_a_users_backbone_is_copied_and_never_sees_padding(backbone):
    before = [weight.clone() for weight in backbone.parameters()]
    ragged = [x[: 10 + s % 3] for s, x in enumerate(X)]
    model = TenorClassifier(module=backbone, **QUICK | {"max_epochs": 10})
    model.fit(ragged, [y[: 10 + s % 3] for s, y in enumerate(Y)])
    assert model.score(X, CLEAN) > 0.85
    np.testing.assert_allclose(
        model.predict_proba(ragged)[0], model.predict_proba(ragged[:1])[0], atol=1e-5
    )
    torch.testing.assert_close(list(backbone.parameters()), before)


@pytest.mark.parametrize("backbone", [nn.LSTM(4, 8), nn.Flatten()])
def test_a_backbone_with_the_wrong_axes_is_refused(backbone):
    with pytest.raises(ValueError, match="module must map"):
        GRUClassifier(module=backbone).fit(X, Y)


class Normalised(nn.BatchNorm1d):
    def __init__(self):
        super().__init__(4)

    def forward(self, X):
        return super().forward(X.mT).mT


def test_a_users_backbone_trains_in_training_mode():
    model = GRUClassifier(module=Normalised(), early_stopping=False, random_crops=False, **QUICK)
    backbone = model.fit(X, Y).net_.module_[0].backbone
    assert backbone.num_batches_tracked > 0
    assert not backbone.training


class Count(Callback):
    n_epochs = 0

    def on_epoch_end(self, net, **kwargs):
        self.n_epochs += 1


def test_skorch_callbacks_are_copied_and_work():
    count, stop = Count(), EarlyStopping(patience=2, threshold=0.9)
    callbacks = [
        ("count", count),
        stop,
        GradientNormClipping(1),
        LRScheduler("StepLR", step_size=1),
    ]
    model = GRUClassifier(callbacks=callbacks, n_members=1, random_state=0).fit(X, Y)
    assert model.n_iter_ == dict(model.net_.callbacks_)["count"].n_epochs == 3
    assert count.n_epochs == 0


def test_a_schedule_carries_on_through_the_stages():
    model = AnchorTimeClassifier(
        warmup_epochs=2, callbacks=[LRScheduler("StepLR", step_size=1)], **QUICK
    )
    rates = model.fit(X, Y).net_.history[:, "event_lr"]
    assert len(rates) == 4
    assert rates == sorted(rates, reverse=True)


def test_torchs_global_settings_do_not_matter():
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            assert TenorClassifier(**QUICK).fit(X, Y).score(X, CLEAN) > 0.9
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_deep_noise_model_works_with_the_other_defaults():
    assert TenorClassifier(noise_model="mlp", random_state=0).fit(X, Y).score(X, CLEAN) > 0.9


@pytest.mark.parametrize("cls", ALL)
def test_a_fit_that_diverges_raises(cls):
    with pytest.raises(ValueError, match="diverged"):
        cls(learning_rate=1e12, **QUICK).fit(X, Y)


def test_progress_is_shown_only_when_asked(capsys):
    TenorClassifier(**QUICK).fit(X, Y)
    assert capsys.readouterr() == ("", "")
    TenorClassifier(verbose=1, **QUICK).fit(X, Y)
    assert "valid_loss" in capsys.readouterr().err


@pytest.mark.skipif(torch.cuda.is_available(), reason="Needs a machine without a GPU.")
def test_a_missing_gpu_is_named():
    with pytest.raises(ValueError, match="needs a GPU"):
        GRUClassifier(device="cuda").fit(X, Y)


def test_a_small_difference_of_correlated_features_is_learned():
    rng = np.random.default_rng(0)
    shared = 10 * rng.normal(size=(*CLEAN.shape, 1))
    features = shared + np.stack([CLEAN, -CLEAN], axis=2) + 0.2 * rng.normal(size=(*CLEAN.shape, 2))
    assert TenorClassifier(random_state=0).fit(features, Y).score(features, CLEAN) > 0.97


def test_a_model_of_few_subjects_does_not_flag_most_of_a_new_one(data_directory):
    stored = np.load(data_directory / "annotated" / "gait.npz")
    X, y = (np.split(stored[k], stored["lengths"].cumsum()[:-1]) for k in ("X", "reference"))
    is_new = stored["subject"] == stored["subject"].min()
    model = WindowedClassifier(TenorClassifier(random_state=2), WindowFeatures(128, 32, 64))
    model.fit(*(list(compress(a, ~is_new)) for a in (X, y)), groups=stored["subject"][~is_new])
    predicted = np.concatenate(model.predict(list(compress(X, is_new))))
    assert predicted.mean() < 0.5  # The experts marked 5%.


def test_many_adjacent_classes_are_resolved():
    X, clean = make_hmm_sequences(100, 100, n_classes=30, random_state=0)
    y = TemporalLabelNoise(random_state=0).fit_transform(clean)
    model = TenorClassifier(n_members=1, random_state=0).fit(X, y)
    assert model.score(X, clean) > 0.95
