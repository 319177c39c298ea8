import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from sktemporalnoise import audit_labels
from sktemporalnoise.compose import LongFormatClassifier
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.hmm import NoiseTolerantHMM

X, CLEAN = make_hmm_sequences(20, 60, 2, variance=0.1, persistence=0.9, random_state=0)
Y = CLEAN ^ (np.random.default_rng(0).random(CLEAN.shape) < 0.1)
MARKUP = "</title></svg><em class='injected'>é & {}</em>"
# Without these, Chromium tries to reach its own services at every start.
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def test_a_browser_shows_markup_in_names_as_text(tmp_path):
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    if executable is None:
        pytest.skip("Neither chromium nor google-chrome is on the PATH.")
    names = list(map(MARKUP.format, ["class", "annotator", "column", "group"]))
    frames = [pd.DataFrame(x, columns=[names[2], "pulse"]) for x in X]
    audit = audit_labels(
        frames,
        np.array([names[0], "rest"])[Y],
        estimator=NoiseTolerantHMM(),
        annotators=[names[1], "al"] * 10,
        groups=[names[3], *"abcd"] * 4,
        random_state=0,
    )
    audit.to_html(tmp_path / "audit.html", frames)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=OFFLINE_FLAGS)
        page, urls = browser.new_page(), []
        page.on("request", lambda request: urls.append(request.url))
        page.goto((tmp_path / "audit.html").as_uri())
        assert all(name in page.inner_text("body") for name in names)
        assert page.locator(".injected, script").count() == 0
        assert page.locator("figure").count() == 12
        assert page.locator("figure polygon").first.bounding_box()["width"] > 500
        assert len(urls) == 1


def test_the_notebook_summary_has_the_bounds():
    audit = audit_labels(X, Y, estimator=NoiseTolerantHMM(), random_state=0)
    assert "{:.1%} to {:.1%}".format(*audit.error_rate_bounds) in audit._repr_html_()


def test_a_long_table_shows_its_ids_and_zoned_times(tmp_path):
    times = pd.date_range("2024-05-01", periods=60, freq="h", tz="Asia/Tokyo")
    table = pd.DataFrame(X.reshape(-1, 2), columns=["pulse", "motion"])
    table = table.assign(id=np.repeat(list("abcdefghijklmnopqrst"), 60), time=np.tile(times, 20))
    model = LongFormatClassifier(NoiseTolerantHMM(period="1D"), sequence="id", time="time")
    audit = audit_labels(table, Y.ravel(), estimator=model, random_state=0)
    audit.to_html(tmp_path / "audit.html", table)
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("<td>q</td>", ">pulse<", "+09:00", "time in the cycle"))
    with pytest.raises(ValueError, match="X has length 5"):
        audit.to_html(tmp_path / "audit.html", table[:5])


@pytest.mark.parametrize("shape", [(1, 20_000), (5_000, 4)])
def test_the_size_does_not_grow_with_the_data(tmp_path, shape):
    truth = np.arange(20_000).reshape(shape) // 1000 % 2
    y = truth ^ (np.random.default_rng(0).random(shape) < 0.1)
    audit = audit_labels(None, y, pred_probs=0.1 + 0.8 * np.eye(2)[truth])
    audit.to_html(tmp_path / "audit.html", np.random.default_rng(0).normal(size=(*shape, 8)))
    assert len(audit.runs) > 1000
    assert (tmp_path / "audit.html").stat().st_size < 200_000
