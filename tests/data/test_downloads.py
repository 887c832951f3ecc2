"""Downloading a named data set from a local HTTP server."""

import gzip
import hashlib
import http.server
import threading
from functools import partial

import numpy as np
import pytest

from hwrc.data import downloads, load_dataset
from hwrc.errors import DataError
from tests.data.helpers import (
    DIGITS,
    IDX_FILES,
    LABELS,
    encode_idx,
)


@pytest.fixture
def server_directory(write_file, tmp_path, monkeypatch):
    """Serve `mnist` from a local HTTP server, and yield the directory that it serves."""
    files = {f"{name}.gz": gzip.compress(content) for name, content in IDX_FILES.items()}
    for name, content in files.items():
        directory = write_file(f"served/{name}", content).parent
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        checksums = {name: "md5:" + hashlib.md5(data).hexdigest() for name, data in files.items()}
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setitem(
            downloads.PUBLISHED_DATASETS, "mnist", downloads.PublishedDataset(url, checksums)
        )
        monkeypatch.setenv("HWRC_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield directory
        server.shutdown()


def test_named_dataset_is_downloaded_once(server_directory):
    load_dataset("MNIST")
    for file in server_directory.iterdir():
        file.unlink()
    np.testing.assert_array_equal(load_dataset("mnist").test.inputs[..., 0], DIGITS[4:])


def test_download_with_wrong_checksum_is_discarded(server_directory, tmp_path):
    (server_directory / "train-images-idx3-ubyte.gz").write_bytes(b"something else")
    with pytest.raises(DataError, match="checksum mismatch"):
        load_dataset("mnist")
    assert not any((tmp_path / "cache" / "mnist").iterdir())


def test_failed_download_lists_missing_files_and_directory(server_directory, tmp_path, read_log):
    (server_directory / "t10k-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(DataError, match=r"Put t10k-labels-idx1-ubyte\.gz in .*cache.mnist"):
        load_dataset("mnist")
    (tmp_path / "cache/mnist/t10k-labels-idx1-ubyte.gz").write_bytes(
        gzip.compress(encode_idx(LABELS[:2]))
    )
    assert load_dataset("mnist").test.targets.tolist() == [0, 1]
    assert "differs from the published file" in read_log()
