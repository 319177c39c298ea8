"""Maximum likelihood that resists outliers, through pointwise probability reinforcements."""

from ._estimator import ReinforcedEstimator
from ._linear import ReinforcedLinearRegression
from ._logistic import ReinforcedLogisticRegression
from ._lssvr import ReinforcedLSSVR
from ._pca import ReinforcedPCA

__all__ = [
    "ReinforcedEstimator",
    "ReinforcedLSSVR",
    "ReinforcedLinearRegression",
    "ReinforcedLogisticRegression",
    "ReinforcedPCA",
]
