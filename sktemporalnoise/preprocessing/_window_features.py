"""Statistics and band powers of a signal in sliding windows."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Self

import numpy as np
from scipy import fft, signal
from sklearn.utils.validation import check_is_fitted

from .._data import Layout, Sequences, read_features
from .._utils import Interval, StepsArray, StepsLike, _fit_context
from ._base import SignalTransformer, iter_batches

_STATISTICS = ("mean", "log_variance")
_MAX_FIT_WINDOWS = 1000  # enough for the order of magnitude of a median
# 60 dB below a typical window: under most sensors' noise, yet near enough that a flat window is
# not an extreme outlier on the log scale.
_RELATIVE_POWER_FLOOR = 1e-6


class WindowGrid:
    """The windows of some sequences. Samples and windows are each numbered end to end.

    A sequence that is shorter than `window_size` is one window. A sample belongs to the window
    whose centre is nearest.
    """

    def __init__(self, samples: Layout, window_size: int, stride: int) -> None:
        def count_windows(lengths: np.ndarray) -> np.ndarray:
            return np.where(
                lengths < window_size, lengths > 0, (lengths - window_size) // stride + 1
            )

        self.samples, self.window_size, self.stride = samples, window_size, stride
        self.windows = Layout(
            samples.kind, count_windows(samples.widths), count_windows(samples.lengths)
        )
        sequences = self.windows.get_sequence_indices()
        self.starts = samples.offsets[sequences] + stride * self.windows.get_step_indices()
        self.sizes = np.minimum(samples.lengths[sequences], window_size)
        self.centres = self.starts + self.sizes // 2

    def assign_samples(self) -> np.ndarray:
        """Return the window that each sample belongs to."""
        first_samples = self.starts + (self.window_size - self.stride) // 2
        is_first = self.windows.get_step_indices() == 0
        first_samples[is_first] = self.starts[is_first]
        counts = np.diff(first_samples, append=self.samples.n_steps)
        return np.repeat(np.arange(len(counts)), counts)


@dataclass(eq=False, repr=False)
class WindowFeatures(SignalTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Summarise a raw signal in sliding windows, by statistics and band powers.

    Each channel gives its mean, the logarithm of its variance, and the logarithm of its power in
    each frequency band (from a periodogram with a Hann taper). The log scale bounds the effect of
    a glitch, and makes a change of unit a mere shift. Each channel's features lie together, with
    names such as "ankle_mean" and "ankle_log_power_4-8Hz".

    A sequence has ``(n_steps - window_size) // stride + 1`` windows; a shorter one is one window.
    Since the number of steps changes, use :class:`~sktemporalnoise.compose.WindowedClassifier`
    and not a Pipeline to put this before a classifier. See the :ref:`guide <workflow>`.

    Parameters
    ----------
    window_size : int
        The number of steps in a window.
    stride : int, default=None
        The number of steps from one window to the next; by default, `window_size`.
    sampling_rate : float, default=1.0
        The number of steps per second, which gives the frequencies their unit.
    bands : list of (low, high), default=None
        The half-open frequency bands, in Hz. By default, the octaves from the lowest frequency
        that a window resolves, ``sampling_rate / window_size``, to the highest.

    Attributes
    ----------
    bands_ : ndarray of shape (n_bands, 2)
        The frequency bands.
    power_floor_ : ndarray of shape (`n_features_in_`,)
        What is added to each channel's powers to keep the logarithm of a constant window finite:
        a millionth of the median variance of the training windows.
    n_features_in_ : int
        The number of channels seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if the sequences were data frames with string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from sktemporalnoise.preprocessing import WindowFeatures
    >>> X = np.sin(2 * np.pi * 5 * np.arange(640) / 64).reshape(1, 640, 1)
    >>> windows = WindowFeatures(128, stride=32, sampling_rate=64)
    >>> features = windows.fit_transform(X)
    >>> features.shape
    (1, 17, 8)
    >>> windows.get_feature_names_out()[2 + features[0, 0, 2:].argmax()]
    'x0_log_power_4-8Hz'
    """

    window_size: int
    stride: int | None = None
    sampling_rate: float = 1.0
    _: KW_ONLY
    bands: Sequence[tuple[float, float]] | None = None

    _parameter_constraints = {
        "window_size": [Interval(Integral, 1, None, closed="left")],
        "stride": [Interval(Integral, 1, None, closed="left"), None],
        "sampling_rate": [Interval(Real, 0, None, closed="neither")],
        "bands": ["array-like", None],
    }

    def fit(self, X: StepsLike, y: object = None) -> Self:
        """Set the bands and power floor from X: (n_sequences, n_steps, n_features), or a list."""
        self._fit(X)
        return self

    def fit_transform(self, X: StepsLike, y: object = None) -> StepsArray:
        """Call :meth:`fit` and :meth:`transform` on the same sequences."""
        return self._transform_sequences(self._fit(X))[0]

    @_fit_context(prefer_skip_nested_validation=True)
    def _fit(self, X: StepsLike) -> Sequences:
        sequences = self._read_fit_signals(X)
        self.bands_ = self._choose_bands()
        grid = self._make_grid(sequences.layout)
        subset = np.arange(0, len(grid.starts), 1 + len(grid.starts) // _MAX_FIT_WINDOWS)
        batches = _iter_windows(sequences, grid, subset)
        variances = np.concatenate([np.var(w - w[..., :1], axis=-1) for _, w in batches])
        typical = np.ma.median(np.ma.masked_equal(variances, 0), axis=0)
        self.power_floor_ = _RELATIVE_POWER_FLOOR * np.ma.filled(typical, 1.0)
        return sequences

    def transform(self, X: StepsLike) -> StepsArray:
        """Return (n_sequences, n_windows, n_features_out) in the layout of X, NaN at padding."""
        check_is_fitted(self, "power_floor_")
        return self._transform_sequences(read_features(X, self))[0]

    def _get_feature_suffixes(self) -> list[str]:
        check_is_fitted(self, "power_floor_")
        return [*_STATISTICS, *(f"log_power_{low:g}-{high:g}Hz" for low, high in self.bands_)]

    def _make_grid(self, layout: Layout) -> WindowGrid:
        return WindowGrid(layout, self.window_size, self.stride or self.window_size)

    def _choose_bands(self) -> np.ndarray:
        resolution, nyquist = self.sampling_rate / self.window_size, self.sampling_rate / 2
        if self.bands is None:
            edges = resolution * 2.0 ** np.arange(int(self.window_size - 1).bit_length() - 1)
            return np.reshape(list(pairwise([*edges, nyquist])), (-1, 2))
        bands = np.array(self.bands, dtype=float)
        if bands.shape[1:] != (2,) or not self._select_frequencies(bands).any(axis=0).all():
            raise ValueError(
                f"bands={self.bands} must be (low, high) pairs that each contain a multiple of "
                f"sampling_rate / window_size = {resolution:g} Hz up to {nyquist:g} Hz."
            )
        return bands

    def _select_frequencies(self, bands: np.ndarray) -> np.ndarray:
        """Return whether each frequency of a window's spectrum (rows) is in each band (columns)."""
        # Rounding keeps an edge that is a multiple of the resolution on its frequency.
        low, high = np.round(bands.T * self.window_size / self.sampling_rate, 9)
        indices = np.arange(self.window_size // 2 + 1)[:, None]
        high[2 * high >= self.window_size] = np.inf  # The top band includes its upper edge.
        return np.asarray((low <= indices) & (indices < high))

    def _transform_sequences(self, sequences: Sequences) -> tuple[StepsArray, WindowGrid]:
        grid = self._make_grid(sequences.layout)
        band_weights = self._select_frequencies(self.bands_).astype(float)
        band_weights[1 : (self.window_size + 1) // 2] *= 2  # for the negative frequencies
        n_windows, n_outputs = len(grid.starts), len(_STATISTICS) + len(self.bands_)
        features = np.empty((n_windows, sequences.n_features, n_outputs))
        for indices, windows in _iter_windows(sequences, grid, np.arange(n_windows)):
            means = windows.mean(axis=-1, keepdims=True)
            windows -= means
            taper = signal.windows.hann(windows.shape[-1], sym=False)
            spectra = fft.rfft(windows * taper, self.window_size)
            band_powers = (spectra.real**2 + spectra.imag**2) @ band_weights
            band_powers /= self.window_size * (taper @ taper)
            variances = np.square(windows).mean(axis=-1, keepdims=True)
            powers = np.concatenate([variances, band_powers], axis=-1) + self.power_floor_[:, None]
            features[indices] = np.concatenate([means, np.log(powers)], axis=-1)
        return grid.windows.restore_layout(features.reshape(n_windows, -1), np.nan), grid


def _iter_windows(
    sequences: Sequences, grid: WindowGrid, indices: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of `indices`, and their samples with shape (n_windows, n_channels, size)."""
    sizes = grid.sizes[indices]
    for size in np.unique(sizes):
        for batch in iter_batches(indices[sizes == size], grid.window_size * sequences.n_features):
            samples = sequences.take_steps(grid.starts[batch, None] + np.arange(size))
            yield batch, np.array(samples.mT, dtype=float, order="C")
