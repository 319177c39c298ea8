"""The annotation reader of examples/real_ecg.py."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

wfdb = pytest.importorskip("wfdb")
EXAMPLE_PATH = Path(__file__).parents[2] / "examples" / "real_ecg.py"


@pytest.mark.parametrize("beat_codes", ["NNN", "AAA", "NVB", "/Qr"])
def test_every_beat_code_marks_a_qrs_complex(tmp_path, beat_codes):
    symbols = [symbol for code in beat_codes for symbol in f"(p)({code})t)"]
    samples = 100 * np.arange(3)[:, None] + [0, 5, 10, 20, 25, 30, 60, 70]
    path = tmp_path / "record.atr"
    wfdb.write_annotations(path, wfdb.Annotation("record", "atr", samples.ravel(), symbols))
    labels = runpy.run_path(str(EXAMPLE_PATH))["read_labels"](path, 300)
    expected = np.tile(np.repeat(range(5), [10, 10, 10, 40, 30]), 3)
    expected[-30:] = -1
    assert_array_equal(labels, expected)
