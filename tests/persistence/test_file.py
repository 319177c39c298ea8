"""Writing and reading files: invalid files, failed saves, the size limit and the allow-list."""

import json
import os
import pickle
import struct
import subprocess
import sys
import tracemalloc
from functools import wraps
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
import skops.io
import torch
from numpy.testing import assert_array_equal
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from skorch.callbacks import EarlyStopping

from sktemporalnoise import GRUClassifier, NoiseFunction, TemporalLabelNoise, load, save
from sktemporalnoise._persistence._records import SKLEARN_RECORD, create_record
from sktemporalnoise._persistence._schemas import FORMAT_VERSION
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.preprocessing import PerStep

X, y = make_hmm_sequences(8, 10, 3, random_state=0)
SMALL_NETWORK = {"max_epochs": 2, "n_members": 1, "random_state": 0}


@pytest.fixture(name="path")
def write_model_file(tmp_path):
    """A valid file, alone in its directory."""
    save(NoiseTolerantHMM(random_state=0).fit(X, y), tmp_path / "model")
    return tmp_path / "model"


def write_archive(path, content, version=FORMAT_VERSION):
    skops.io.dump(content, path)
    with ZipFile(path, "a") as archive:
        archive.writestr("sktemporalnoise.json", json.dumps({"format": version, "release": "9.0"}))


@pytest.mark.parametrize("name", ["model", "model.v2.npz", "mod\u00e8le 1", "m" * 255])
def test_a_model_is_one_ordinary_file_at_exactly_that_path(name, tmp_path):
    save(NoiseFunction(np.eye(2)), str(tmp_path / name))
    assert os.listdir(tmp_path) == [name]
    assert_array_equal(load(str(tmp_path / name))(0), np.eye(2))
    (tmp_path / "other").touch()
    assert (tmp_path / name).stat().st_mode == (tmp_path / "other").stat().st_mode


def test_saving_again_keeps_a_link_and_the_permissions(path):
    path.chmod(0o600)
    mode, link = path.stat().st_mode, path.with_name("latest")
    link.symlink_to(path)
    save(NoiseTolerantHMM(n_components=3), link)
    assert link.is_symlink()
    assert path.stat().st_mode == mode
    assert load(path).n_components == 3


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_intact(failure, path, monkeypatch):
    def raise_failure(descriptor):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_failure)
    with pytest.raises(type(failure)):
        save(NoiseTolerantHMM(), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_invalid_arguments_are_named(tmp_path):
    with pytest.raises(ValueError, match="'estimator' parameter"):
        save(X, tmp_path / "model")
    with pytest.raises(ValueError, match="'path' parameter"):
        save(str(tmp_path / "model"), NoiseTolerantHMM())
    with pytest.raises(ValueError, match="'max_bytes' parameter"):
        load(tmp_path / "model", max_bytes=0)
    with pytest.raises(ValueError, match="is a directory"):
        save(NoiseTolerantHMM(), tmp_path)
    with pytest.raises(FileNotFoundError, match=r"parent directory .* does not exist"):
        save(NoiseTolerantHMM(), tmp_path / "absent" / "model")
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent")


@wraps(np.mean)
def wrap_numpy_mean(values):
    return values


def create_circular_model():
    model = StandardScaler()
    model.parts_ = [model]
    return model


@pytest.mark.parametrize(
    ("create_model", "message"),
    [
        (
            lambda: GRUClassifier(module=torch.nn.Linear(3, 4), **SMALL_NETWORK).fit(X, y),
            r"GRUClassifier\.module: .*Linear",
        ),
        (lambda: GRUClassifier(callbacks=[EarlyStopping()]), r"callbacks\[0\]: .*EarlyStopping"),
        (lambda: TemporalLabelNoise(lambda t: np.eye(2)), r"\.pattern: .*<lambda>"),
        (lambda: PerStep(FunctionTransformer(wrap_numpy_mean)), r"\.transformer\.func"),
        (lambda: PerStep(FunctionTransformer(StandardScaler().transform)), r"\.func"),
        (lambda: PerStep(FunctionTransformer(np.load)), r"allow-list: \['numpy.load'\]"),
        (type("NoiseTolerantHMM", (NoiseTolerantHMM,), {}), "allow-list"),
        (create_circular_model, r"parts_\[0\]: it is a circular reference"),
        (
            lambda: GRUClassifier(**SMALL_NETWORK).fit(X, y).set_params(hidden_size=5),
            "changed after fit",
        ),
    ],
)
def test_unsupported_objects_are_refused_by_name(create_model, message, path):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"Can't save .*{message}"):
        save(create_model(), path)
    assert path.read_bytes() == before


def test_a_model_saves_once_its_callbacks_are_dropped(path):
    model = GRUClassifier(callbacks=[EarlyStopping()], **SMALL_NETWORK).fit(X, y)
    save(model.set_params(callbacks=None), path)
    assert_array_equal(load(path).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("device", ["cuda", torch.device("cuda:1")])
def test_a_model_that_names_a_gpu_predicts_on_the_cpu(device, path):
    model = GRUClassifier(**SMALL_NETWORK).fit(X, y)
    expected = model.predict_proba(X)
    model.device = model.net_.device = device
    save(model, path)
    loaded = load(path)
    assert loaded.device == device
    assert_array_equal(loaded.predict_proba(X), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_trained_on_a_gpu_predicts_on_the_cpu(path):
    model = GRUClassifier(device="cuda", **SMALL_NETWORK).fit(X, y)
    save(model, path)
    loaded = load(path)
    assert {weight.device.type for weight in loaded.net_.module_.parameters()} == {"cpu"}
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-3)


def test_global_random_states_are_unchanged(path):
    model = GRUClassifier(**SMALL_NETWORK).fit(X, y)
    before = torch.get_rng_state()
    save(model, path)
    load(path)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_truncated_file_is_refused(path):
    content = path.read_bytes()
    for size in [*range(0, len(content), 97), len(content) - 1]:
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="truncated"):
            load(path)


def test_a_changed_byte_never_gives_another_model(path):
    content, expected = path.read_bytes(), load(path).predict_proba(X)
    n_refused = 0
    for index in range(0, len(content), 101):
        path.write_bytes(content[:index] + bytes([content[index] ^ 4]) + content[index + 1 :])
        try:
            loaded = load(path)
        except ValueError:
            n_refused += 1
        else:  # The byte was in metadata, such as a timestamp.
            assert_array_equal(loaded.predict_proba(X), expected)
    assert n_refused > len(content) / 101 / 2


@pytest.mark.parametrize(
    "content",
    [b"a,b\n1,2\n", pickle.dumps(StandardScaler()), skops.io.dumps(StandardScaler())],
    ids=["text", "pickle", "skops"],
)
def test_a_foreign_file_is_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="save did not write it"):
        load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    write_archive(path, create_record("FutureClassifier", {}), FORMAT_VERSION + 1)
    with pytest.raises(ValueError, match=r"newer format .* to 9\.0 or later"):
        load(path)


def rewrite_member(path, name, content):
    """Replace a member, and make it the last one in the archive."""
    with ZipFile(path) as archive:
        members = {key: archive.read(key) for key in archive.namelist() if key != name}
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for key, value in (members | {name: content}).items():
            archive.writestr(key, value)


def declare_last_member_size(path, size):
    """Overwrite the unpacked size in the last entry of the archive's central directory."""
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\1\2") + 24, size)
    path.write_bytes(content)


def test_a_newer_skops_protocol_asks_for_an_upgrade(path):
    with ZipFile(path) as archive:
        schema = json.loads(archive.read("schema.json"))
    schema |= {"protocol": schema["protocol"] + 1, "_skops_version": "7.0"}
    rewrite_member(path, "schema.json", json.dumps(schema))
    with pytest.raises(ValueError, match=r"Upgrade skops to 7\.0 or later") as raised:
        load(path)
    assert "damaged" not in str(raised.value)


def test_save_and_load_apply_the_same_size_limit(path):
    model = NoiseTolerantHMM(missing_label=np.zeros(2**20, np.uint8))
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"Can't save .* max_bytes=1_048_576"):
        save(model, path, max_bytes=2**20)
    assert path.read_bytes() == before
    save(model, path, max_bytes=2**21)
    with ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    assert load(path, max_bytes=size).missing_label.size == 2**20
    with pytest.raises(ValueError, match=f"unpacked size is {size:,} bytes"):
        load(path, max_bytes=size - 1)


def test_the_default_size_limit_is_checked_before_unpacking(path, monkeypatch):
    declare_last_member_size(path, 2**31)
    monkeypatch.delattr(ZipFile, "open")
    with pytest.raises(ValueError, match="max_bytes=2_147_483_648"):
        load(path)


@pytest.mark.parametrize("name", ["sktemporalnoise.json", "schema.json", "0.npy"])
def test_a_member_with_an_understated_size_is_not_unpacked(name, path):
    true_size = 2**24
    rewrite_member(path, name, bytes(true_size))
    declare_last_member_size(path, 100)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="damaged"):
            load(path)
        peak_memory = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_memory < true_size / 4


def test_a_migration_record_does_not_import_the_module_that_it_names(path, monkeypatch):
    path.with_name("unlisted_module.py").write_text("class Model: pass")
    monkeypatch.syspath_prepend(path.parent)
    fields = {"module": "unlisted_module", "name": "Model", "saved_name": "Model", "state": {}}
    write_archive(path, create_record(SKLEARN_RECORD, fields))
    with pytest.raises(ValueError, match="damaged"):
        load(path)
    assert "unlisted_module" not in sys.modules


class Unlisted:
    n_built = 0

    def __getstate__(self):
        return {"value": 1}

    def __setstate__(self, state):
        Unlisted.n_built += 1


@pytest.mark.parametrize(
    "content",
    [
        create_record("PerStep", {"transformer": Unlisted()}),
        create_record("partial", {"function": print, "args": (), "kwargs": {}}),
        create_record("LabelAuditDisplay", {}),
        create_record("metric", {"name": "get_scorer"}),
        create_record("distribution", {"name": "describe", "args": ([1, 2],), "kwargs": {}}),
        NoiseTolerantHMM(),  # by its module's path, and not as a record
    ],
)
def test_only_allow_listed_objects_are_constructed(content, path):
    write_archive(path, content)
    with pytest.raises(ValueError, match="not on the allow-list"):
        load(path)
    assert Unlisted.n_built == 0


def test_a_model_without_a_net_does_not_import_torch(path):
    script = (
        "import sys; from sktemporalnoise import load, save\n"
        "save(load(sys.argv[1]), sys.argv[1])\n"
        "assert not [name for name in sys.modules if 'torch' in name.split('.')]"
    )
    long_format = Path(__file__).parent / "fixtures" / "v1" / "long_format.model"
    path.write_bytes(long_format.read_bytes())
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 0
