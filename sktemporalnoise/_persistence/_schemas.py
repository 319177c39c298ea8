"""The file format: the fields of each saved class, and the attributes that they map to.

A file contains only the record names and field names in `SCHEMAS`, so classes and attributes can
be moved or renamed by editing this table. Once a format is released, adding, removing or
reinterpreting a field requires a new `FORMAT_VERSION`.
"""

from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name

import numpy as np

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Schema:
    """The saved state of one class. An instance need not have every attribute."""

    location: str  # "module:name", relative to this package; imported on first use
    # Space-separated entries. `name` stores the attribute of the same name, `name=attribute` stores
    # an attribute of another name, and `name=` discards a field of an earlier format.
    fields: str
    # For each field that an earlier format lacks, the value that keeps the saved behaviour. An
    # unfitted estimator gets only those that are constructor parameters.
    defaults: dict[str, object] = field(default_factory=dict)

    @cached_property
    def attributes(self) -> dict[str, str]:
        """The attribute name of each field; empty for a discarded field."""
        entries = (entry.split("=") for entry in f"{SKLEARN_FIELDS} {self.fields}".split())
        return {names[0]: names[-1] for names in entries}

    def import_class(self) -> type:
        """Import and return the class."""
        cls: type = resolve_name(f"sktemporalnoise.{self.location}")
        return cls


# Part of every schema: scikit-learn's input validation, `set_*_request` and `set_output` set these.
SKLEARN_FIELDS = """
    n_features_in_ feature_names_in_
    metadata_request=_metadata_request output_config=_sklearn_output_config
"""
_SEQUENCE_CLASSIFIER = """
    classes_ noise_function_ noise_functions_ fitted_on_sequences=_fitted_on_sequences
    class_weights=_class_weights annotator_model=_annotator_model
"""
_SEQUENCE_DEFAULTS = dict[str, object].fromkeys(
    ["class_weight", "class_weights", "annotator_model"]
)
_RECURRENT_DEFAULTS = _SEQUENCE_DEFAULTS | {
    "n_jobs": None,
    "converged_": True,
    "decorrelation": None,
}
_RECURRENT = f"""{_SEQUENCE_CLASSIFIER}
    hidden_size n_layers bidirectional encoder_size module n_members standardize window_size
    random_crops batch_size learning_rate weight_decay average_weights max_epochs early_stopping
    patience class_weight period missing_label callbacks device n_jobs random_state verbose
    net_ n_iter_ converged_ scaling=_scaling fitted_window_size=_window_size
    decorrelation=_decorrelation score_scale=_score_scale chain=_chain
"""
_REINFORCED = """
    penalty strength mean_weight max_iter tol
    sample_weight_ strength_ n_iter_ converged_
"""

SCHEMAS = {
    "AnchorTimeClassifier": Schema(
        "_recurrent:AnchorTimeClassifier",
        f"{_RECURRENT} temporal n_bins quantile warmup_epochs recalibrate",
        _RECURRENT_DEFAULTS,
    ),
    "GRUClassifier": Schema(
        "_recurrent:GRUClassifier", f"{_RECURRENT} noise_function correction", _RECURRENT_DEFAULTS
    ),
    "TenorClassifier": Schema(
        "_recurrent:TenorClassifier",
        f"{_RECURRENT} noise_model volume volume_weight penalty noise_learning_rate refine",
        _RECURRENT_DEFAULTS,
    ),
    "VolMinTimeClassifier": Schema(
        "_recurrent:VolMinTimeClassifier",
        f"{_RECURRENT} temporal n_bins volume volume_weight penalty noise_learning_rate",
        _RECURRENT_DEFAULTS,
    ),
    "TemporalNoiseClassifier": Schema(
        "_meta:TemporalNoiseClassifier",
        f"""{_SEQUENCE_CLASSIFIER} estimator n_folds period missing_label class_weight n_jobs
        random_state
        estimators_ chain=_chain prediction_chain=_prediction_chain score_scale=_score_scale""",
    ),
    "NoiseTolerantHMM": Schema(
        "hmm:NoiseTolerantHMM",
        f"""{_SEQUENCE_CLASSIFIER}
        noise_model n_components covariance_type allowed_transitions feature_weight
        error_persistence decoder min_variance max_iter tol class_weight missing_label period
        random_state
        start_proba_ transition_matrix_ weights_ means_ covariances_ feature_weight_
        error_persistence_ n_steps_used_ log_likelihoods_ n_iter_ converged_
        degrees_of_freedom_ prediction_weight_ feature_limits=_feature_limits""",
        _SEQUENCE_DEFAULTS
        | {"degrees_of_freedom_": np.inf, "feature_limits": np.array([[-np.inf], [0], [np.inf]])},
    ),
    "WindowedClassifier": Schema(
        "compose:WindowedClassifier",
        f"{_SEQUENCE_CLASSIFIER} estimator features estimator_ features_",
    ),
    "LongFormatClassifier": Schema(
        "compose:LongFormatClassifier",
        """estimator sequence time max_gap
        estimator_ classes_ noise_function_ column_names=_column_names""",
    ),
    "NoiseTolerantMISelector": Schema(
        "feature_selection:NoiseTolerantMISelector",
        """n_features_to_select flip_rate n_neighbors missing_label random_state
        classes_ ranking_ support_ n_features_to_select_ mutual_info_ noise_function_""",
    ),
    "NoiseTolerantRSLVQ": Schema(
        "lvq:NoiseTolerantRSLVQ",
        """prototypes_per_class flip_rate bandwidth learning_rate n_passes missing_label
        random_state
        classes_ n_passes_ seed=_seed moments=_moments learned=_learned prototypes=_prototypes
        noise_matrix=_noise_matrix""",
    ),
    "NoisyTrainingClassifier": Schema(
        "noise:NoisyTrainingClassifier", "estimator noise estimator_ noise_"
    ),
    "BoundaryLabelNoise": Schema(
        "noise:BoundaryLabelNoise",
        "jitter lag offset miss_rate max_missed_length missing_label random_state classes_",
    ),
    "NonUniformLabelNoise": Schema(
        "noise:NonUniformLabelNoise",
        """pattern rate cutoff features quadrant_weights missing_label random_state
        classes_ means_ coef_ strength_ quadrants_""",
    ),
    "TemporalLabelNoise": Schema(
        "noise:TemporalLabelNoise",
        "pattern rate burst period missing_label random_state classes_ noise_function_",
    ),
    "NonUniformNoiseClassifier": Schema(
        "nonuniform:NonUniformNoiseClassifier",
        """estimator noise_model features n_folds max_iter tol missing_label
        classes_ estimator_ quadrants_ log_likelihood_ n_iter_ converged_ base_rate_ boundary_rate_
        boundary_power_ boundary_width_ noise_function_ label_posterior_ flips=_flips""",
    ),
    "PerStep": Schema("preprocessing:PerStep", "transformer missing_label transformer_"),
    "WaveletFeatures": Schema(
        "preprocessing:WaveletFeatures",
        "wavelet n_scales scales_ fitted_on_sequences=_fitted_on_sequences",
    ),
    "WindowFeatures": Schema(
        "preprocessing:WindowFeatures",
        """window_size stride sampling_rate bands
        bands_ power_floor_ fitted_on_sequences=_fitted_on_sequences""",
    ),
    "ReinforcedEstimator": Schema(
        "reinforcement:ReinforcedEstimator", f"{_REINFORCED} estimator log_likelihood estimator_"
    ),
    "ReinforcedLinearRegression": Schema(
        "reinforcement:ReinforcedLinearRegression",
        f"{_REINFORCED} fit_intercept coef_ intercept_ scale_",
    ),
    "ReinforcedLogisticRegression": Schema(
        "reinforcement:ReinforcedLogisticRegression",
        f"{_REINFORCED} C missing_label classes_ coef_ intercept_",
    ),
    "ReinforcedLSSVR": Schema(
        "reinforcement:ReinforcedLSSVR",
        f"""{_REINFORCED} C gamma
        C_ gamma_ feature_scale_ support_vectors_ dual_coef_ intercept_ scale_""",
    ),
    "ReinforcedPCA": Schema(
        "reinforcement:ReinforcedPCA",
        f"""{_REINFORCED} n_components
        mean_ n_components_ components_ explained_variance_ explained_variance_ratio_""",
    ),
    "NoiseFunction": Schema(
        "_noise_model:NoiseFunction", "matrices=_matrices grid=_grid classes=_classes"
    ),
    "LabelAudit": Schema("audit:LabelAudit", "steps=_steps findings=_findings"),
    # Components of the classes above, and of searches.
    "Annotations": Schema("_data:Annotations", "names steps annotators labels trusted"),
    "AnnotatorHabits": Schema(
        "_noise_model._habits:AnnotatorHabits", "biases label_weight boundary_width"
    ),
    "AnnotatorModel": Schema(
        "_noise_model:AnnotatorModel",
        "names chain noise score_scale rate_factors rate_shifts habits pool",
    ),
    "AuditedSteps": Schema(
        "audit._steps:AuditedSteps",
        """layout segments classes labels trusted clock positions annotations groups sample_weight
        output_layout times group_names table""",
    ),
    "CalibrationInput": Schema("_persistence._adapters:CalibrationInput", "estimator method"),
    "ClippingScaler": Schema("_data:ClippingScaler", "limit mean_ scale_"),
    "Clock": Schema("_data:Clock", "kind period scale", {"scale": None}),
    "Findings": Schema(
        "audit._findings:Findings",
        "posterior predicted unchecked offsets lags noise_function noise_functions",
    ),
    "FlipModel": Schema(
        "nonuniform._flips:FlipModel", "scale offset base boundary width power destination_weights"
    ),
    "FlipRates": Schema("lvq._flip_rates:FlipRates", "joint count"),
    "LabelChain": Schema(
        "_noise_model._label_chain:LabelChain",
        """affinity weight change_weight entry_weight bias persistence carry_over identified_share
        long_persistence""",
        {"identified_share": 1.0, "long_persistence": 0.969},
    ),
    "LabelPool": Schema(
        "_noise_model._pool:LabelPool",
        "label_weights proba_weights class_weights bias annotator_weights annotator_biases",
    ),
    "Layout": Schema("_data:Layout", "kind widths lengths"),
    "LogTailScaler": Schema("_data:LogTailScaler", "limit mean_ scale_ tail_columns_"),
    "Moments": Schema(
        "lvq._moments:Moments",
        "origin mean variance count warmup_rows outlier_distance",
        {"warmup_rows": None, "outlier_distance": np.inf},
    ),
    "Prototypes": Schema(
        "lvq._prototypes:Prototypes",
        "current average variances class_means class_counts n_updates",
    ),
    "Quadrants": Schema("noise._quadrants:Quadrants", "columns medians"),
    "ReciprocalDistribution": Schema(
        "_persistence._adapters:ReciprocalDistribution", "distribution"
    ),
    "RowOrder": Schema("_data._long_table:RowOrder", "rows layout ids times columns"),
    "TimeGrid": Schema("_noise_model._grid:TimeGrid", "clock knots n_steps"),
    "_MetricScorer": Schema("metrics._scorers:_MetricScorer", "scoring=_scoring"),
    "_NoisyLogLikelihoodScorer": Schema("metrics._scorers:_NoisyLogLikelihoodScorer", ""),
}
