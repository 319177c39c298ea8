"""Prepare sequences for the estimators."""

from ._frames import sequences_from_frame
from ._intervals import extract_intervals, rasterize_intervals
from ._per_step import PerStep
from ._wavelets import WaveletFeatures
from ._window_features import WindowFeatures

__all__ = [
    "PerStep",
    "WaveletFeatures",
    "WindowFeatures",
    "extract_intervals",
    "rasterize_intervals",
    "sequences_from_frame",
]
