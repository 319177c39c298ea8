import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sktemporalnoise import TemporalLabelNoise, TemporalNoiseClassifier
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.metrics import noise_function_mae

X, Y = make_hmm_sequences(160, 50, 3, variance=1.0, persistence=0.9, random_state=0)


@pytest.mark.parametrize("burst", [1, 6])
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        HistGradientBoostingClassifier(max_iter=20),
        RandomForestClassifier(10, min_samples_leaf=10),
    ],
    ids=["pipeline", "boosting", "forest"],
)
def test_noise_is_learned_and_beats_the_estimator_on_clean_labels(estimator, burst):
    noise = TemporalLabelNoise("mixed", rate=0.25, burst=burst, random_state=0)
    model = TemporalNoiseClassifier(estimator, random_state=0)
    model.fit(X[40:], noise.fit_transform(Y[40:]))
    clean = estimator.fit(X[40:].reshape(-1, 3), Y[40:].ravel())
    assert model.score(X[:40], Y[:40]) > clean.score(X[:40].reshape(-1, 3), Y[:40].ravel())
    assert noise_function_mae(noise.noise_function_, model.noise_function_) < 0.06
    assert model.error_persistence_ == pytest.approx(1 - 1 / burst, abs=0.1)


def test_clean_labels_give_no_noise():
    model = TemporalNoiseClassifier(LogisticRegression(), random_state=0).fit(X, Y)
    assert model.noise_function_.flip_rate().max() < 0.01


def test_no_fold_divides_a_group():
    class Spy(LogisticRegression):
        def fit(self, X, y):
            self.group_sizes_ = np.unique(X[:, -1], return_counts=True)[1]
            return super().fit(X, y)

    groups = np.arange(160) % 8
    features = np.dstack([X, np.broadcast_to(groups[:, None], Y.shape)])
    model = TemporalNoiseClassifier(Spy(), random_state=0).fit(features, Y, groups=groups)
    for fitted in model.estimators_:
        assert set(fitted.group_sizes_) == {20 * 50}
        assert len(fitted.group_sizes_) < 8
