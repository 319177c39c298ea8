"""Multi-scale features from the stationary wavelet transform."""

from numbers import Integral
from typing import Self

import numpy as np
from sklearn.utils.validation import check_is_fitted
lazy import pywt

from .._data import read_features
from .._utils import Interval, StepsArray, StepsLike, _fit_context
from ._base import SignalTransformer, iter_batches


class WaveletFeatures(SignalTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Describe each step by the signal's shape around it, at several scales.

    Every channel of every sequence goes through the stationary (undecimated) wavelet transform,
    which gives one coefficient for each step at each of the scales 2, 4, 8 and so on. Coefficients
    are centred on their step, and sequences are mirrored at their ends. A signal's level and its
    slow drift are left out. Each channel's scales lie together, with names such as "lead1_scale8".
    Needs PyWavelets.

    Parameters
    ----------
    wavelet : str, default="coif1"
        The name of a discrete wavelet, from ``pywt.wavelist(kind="discrete")``.
    n_scales : int, default=7
        The number of scales, at most 16. Scale `s` responds to oscillations with periods of about
        `s` to `2 * s` steps, so the default covers 1 to 125 Hz in an ECG sampled at 250 Hz.

    Attributes
    ----------
    scales_ : ndarray of shape (n_scales,)
        The scales, in steps.
    n_features_in_ : int
        The number of channels seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if the sequences were data frames with string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from sktemporalnoise.preprocessing import WaveletFeatures
    >>> X = np.sin(2 * np.pi * np.arange(600) / 12).reshape(1, 600, 1)
    >>> wavelets = WaveletFeatures(n_scales=5)
    >>> features = wavelets.fit_transform(X)
    >>> features.shape
    (1, 600, 5)
    >>> wavelets.get_feature_names_out()[features[0].std(axis=0).argmax()]
    'x0_scale8'
    """

    _parameter_constraints: dict[str, list[object]] = {
        "wavelet": [str],
        "n_scales": [Interval(Integral, 1, 16, closed="both")],
    }

    def __init__(self, *, wavelet: str = "coif1", n_scales: int = 7) -> None:
        self.wavelet = wavelet
        self.n_scales = n_scales

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: StepsLike, y: object = None) -> Self:
        """Record the channels of X: (n_sequences, n_steps, n_features), or a list of arrays."""
        pywt.Wavelet(self.wavelet)  # Refuses an unknown name.
        self._read_fit_signals(X)
        self.scales_ = 2 ** np.arange(1, self.n_scales + 1)
        return self

    def transform(self, X: StepsLike) -> StepsArray:
        """Return (n_sequences, n_steps, n_features_out) in the layout of X, NaN at padding."""
        check_is_fitted(self, "scales_")
        sequences = read_features(X, self)
        layout, n_channels = sequences.layout, sequences.n_features
        lags, margin = self._compute_alignment()
        features = np.zeros((layout.n_steps, n_channels, len(lags)))
        for length in np.unique(layout.lengths[layout.lengths > 1]):
            extra = -(length + 2 * margin) % self.scales_[-1]
            mirrored = np.pad(np.arange(length), (margin, margin + extra), mode="symmetric")
            starts = layout.offsets[:-1][layout.lengths == length, None]
            for batch in iter_batches(starts, len(mirrored) * n_channels):
                details = self._compute_details(sequences.take_steps(batch + mirrored).mT)
                aligned = [
                    detail[..., first : first + length].mT
                    for detail, first in zip(details, margin + lags, strict=True)
                ]
                features[batch + np.arange(length)] = np.stack(aligned, axis=-1)
        return layout.restore_layout(features.reshape(layout.n_steps, -1), np.nan)

    def _compute_details(self, signals: np.ndarray) -> list[np.ndarray]:
        """Transform along the last axis, finest scale first."""
        signals = np.ascontiguousarray(signals, dtype=float)
        return list(pywt.swt(signals, self.wavelet, len(self.scales_), trim_approx=True)[:0:-1])

    def _compute_alignment(self) -> tuple[np.ndarray, int]:
        """Return how late each scale responds to an impulse, and how far it reaches, in steps."""
        half = pywt.Wavelet(self.wavelet).dec_len * self.scales_[-1]
        delay = np.arange(-half, half)
        energy = np.square(self._compute_details(delay == 0))
        lags = np.round(energy @ delay / energy.sum(axis=1)).astype(int)
        scale, reached = np.nonzero(energy)
        return lags, max(abs(delay[reached] - lags[scale]).max(), abs(lags).max())

    def _get_feature_suffixes(self) -> list[str]:
        check_is_fitted(self, "scales_")
        return [f"scale{scale}" for scale in self.scales_]
