"""Simulate labelled sequences, or download those of "Learning with Temporal Label Noise"."""

from ._synthetic import make_hmm_sequences
from ._uci import fetch_eeg_eye, fetch_har, fetch_har70

__all__ = ["fetch_eeg_eye", "fetch_har", "fetch_har70", "make_hmm_sequences"]
