import hashlib
import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.error import URLError
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import scale

from sktemporalnoise.datasets import _download, _uci, fetch_eeg_eye, fetch_har, fetch_har70

# Each fault of the test server, and the error that it causes.
FAULTS = {
    "status 503": (URLError, "503"),
    "dropped connection": (URLError, "closed connection"),
    "stalled body": (URLError, "timed out"),
    "short read": (URLError, "IncompleteRead"),
    "short read of unknown length": (OSError, "checksum"),
    "corrupt": (OSError, "checksum"),
}


def build_zip(files):
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def format_rows(table, separator=" "):
    return "".join(separator.join(map(str, np.atleast_1d(row))) + "\r\n" for row in table)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.n_requests += 1
        body = self.server.body
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault == "dropped connection":
            return
        self.send_response(503 if fault == "status 503" else 200)
        if fault != "short read of unknown length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        half = len(body) // 2
        if fault == "corrupt":
            body = body[:half] + bytes(8) + body[half + 8 :]
        elif fault:
            body = body[:half]
        if fault != "status 503":
            self.wfile.write(body)
        if fault == "stalled body":
            self.rfile.read()  # Blocks until the client disconnects.

    def log_message(self, *args):
        pass


@pytest.fixture
def serve_files(monkeypatch):
    """Point every archive at a loopback server, and return a function that sets what it serves."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.n_requests, server.faults = 0, []
    threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def serve_files(files, keep_checksum=False):
        server.body = build_zip(files)
        for name in ("_HAR", "_HAR70", "_EEG_EYE"):
            archive = getattr(_uci, name)
            url = f"http://127.0.0.1:{server.server_port}/{archive.url.rpartition('/')[2]}"
            checksum = hashlib.sha256(files.get(archive.member, server.body)).hexdigest()
            checksum = archive.sha256 if keep_checksum else checksum
            monkeypatch.setattr(_uci, name, archive._replace(url=url, sha256=checksum))
        return server

    yield serve_files
    server.shutdown()
    server.server_close()


def make_har_archive():
    rng = np.random.default_rng(0)
    X, y = rng.integers(100, size=(230, 12)), rng.integers(1, 7, size=230)
    subject, files = np.repeat([3, 1, 2], [110, 60, 60]), {}
    for part, rows in {"train": slice(170), "test": slice(170, None)}.items():
        for name, table in {"X": X, "y": y, "subject": subject}.items():
            files[f"UCI HAR Dataset/{part}/{name}_{part}.txt"] = format_rows(table[rows])
    return {"UCI HAR Dataset.zip": build_zip(files)}, X, y


def make_eeg_archive():
    header = "@RELATION EEG\n@ATTRIBUTE AF3 NUMERIC\n@ATTRIBUTE eyeDetection {0,1}\n@DATA\n"
    table = np.random.default_rng(0).integers([1000, 2], size=(120, 2))
    return {"EEG Eye State.arff": (header + format_rows(table, ",")).encode()}


@pytest.fixture(name="source", params=[fetch_har, fetch_eeg_eye])
def create_source(request, serve_files, tmp_path):
    """A server, and a fetcher that checks the whole archive or one that checks a member."""
    server = serve_files(
        make_har_archive()[0] if request.param is fetch_har else make_eeg_archive()
    )
    return server, lambda **options: request.param(data_home=tmp_path, **{"delay": 0} | options)


def test_har_is_standardised_and_cut_by_subject(serve_files, tmp_path):
    files, X, y = make_har_archive()
    serve_files(files)
    har = fetch_har(data_home=tmp_path)
    assert_array_equal(har.subject, [1, 2, 3, 3])
    assert_allclose(har.data[2:].reshape(100, 9), scale(X[:110, 1:10])[:100], atol=1e-6)
    assert_array_equal(har.activity[1], y[170:220])
    assert_array_equal(har.target, np.isin(har.activity, [4, 5, 6]))


def test_har70_keeps_one_sample_a_second(serve_files, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.integers(9, size=(5200, 6)), rng.choice([1, 3, 4, 5, 6, 7, 8], size=5200)
    rows = [["2021-03-24 14:42:03.839", *x, label] for x, label in zip(X, y, strict=True)]
    csv = "timestamp,back_x,back_y,back_z,thigh_x,thigh_y,thigh_z,label\n" + format_rows(rows, ",")
    serve_files({f"har70plus/{subject}.csv": csv for subject in range(501, 519)})
    har70 = fetch_har70(data_home=tmp_path)
    assert_array_equal(har70.subject, range(501, 519))
    assert_allclose(har70.data[5], scale(X[::50])[:100], atol=1e-6)
    assert_array_equal(har70.target[5], np.isin(y[:5000:50], [6, 7, 8]))


def test_eeg_eye_gives_the_papers_windows(serve_files, tmp_path, data_directory):
    name = "EEG Eye State.arff"
    serve_files({name: (data_directory / "originals" / name).read_bytes()}, keep_checksum=True)
    eeg, expected = (
        fetch_eeg_eye(data_home=tmp_path),
        np.load(data_directory / "windows/eeg_eye.npz"),
    )
    assert_allclose(eeg.data, expected["X"], atol=1e-6)
    assert_array_equal(eeg.target, expected["y"])
    assert_array_equal(eeg.subject, expected["subject"])


def test_an_archive_is_downloaded_once(source):
    server, fetch_dataset = source
    with pytest.raises(OSError, match="download_if_missing=False"):
        fetch_dataset(download_if_missing=False)
    dataset = fetch_dataset()
    np.testing.assert_equal(fetch_dataset(return_X_y=True), (dataset.data, dataset.target))
    assert server.n_requests == 1


@pytest.mark.parametrize("fault", FAULTS)
def test_every_fault_is_retried_n_retries_times(source, tmp_path, monkeypatch, fault):
    server, fetch_dataset = source
    if fault == "stalled body":
        monkeypatch.setattr(_download, "_TIMEOUT_SECONDS", 0.3)
    server.faults = [fault] * 3
    with pytest.raises(FAULTS[fault][0], match=FAULTS[fault][1]):
        fetch_dataset(n_retries=1)
    assert server.n_requests == 2
    assert not list((tmp_path / "sktemporalnoise").iterdir())
    assert len(fetch_dataset().data) and server.n_requests == 4


def test_delay_separates_the_attempts(source, monkeypatch):
    server, fetch_dataset = source
    server.faults, delays = ["short read"] * 2, []
    monkeypatch.setattr("time.sleep", delays.append)
    fetch_dataset(delay=7)
    assert delays == [7, 7]


def test_the_archive_has_the_default_file_mode(source, tmp_path):
    source[1]()
    (reference := tmp_path / "reference").touch()
    (path,) = (tmp_path / "sktemporalnoise").iterdir()
    assert path.stat().st_mode == reference.stat().st_mode


def test_a_corrupt_cached_file_is_replaced(source, tmp_path):
    server, fetch_dataset = source
    expected = fetch_dataset().data
    (path,) = (tmp_path / "sktemporalnoise").iterdir()
    path.write_bytes(server.body[:100])
    assert_array_equal(fetch_dataset().data, expected)
    assert path.read_bytes() == server.body
