"""Read CIFAR-10 and CIFAR-100: the Python or binary version, as an archive or extracted."""

import io
import pickle
import re
import tarfile
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from hwrc.data.readers.guards import translate_read_errors
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.source import DataSource
from hwrc.data.samples import Samples
from hwrc.errors import DataError, LimitError
from hwrc.text import format_quantity

_TRAIN_FILE = re.compile(r"(data_batch_\d|train)(\.bin)?")
_TEST_FILE = re.compile(r"(test_batch|test)(\.bin)?")
_METADATA_FILE = re.compile(r"batches\.meta(\.txt)?|meta|fine_label_names\.txt")
_IMAGE_BYTES = 3 * 32 * 32
_MAX_EXTRACTED_BYTES = 500_000_000
"""The published archives extract to under 200 MB."""


def is_cifar_archive(path: Path) -> bool:
    return bool(re.fullmatch(r"cifar.*\.(tar|tar\.gz|tgz)", path.name, re.IGNORECASE))


def is_cifar_batch(path: Path) -> bool:
    return bool(re.fullmatch(r"(data_batch_\d|test_batch)(\.bin)?", path.name))


def is_extracted_cifar(files: list[Path]) -> bool:
    """Return whether `files` include CIFAR's class names and its test batch."""
    patterns = _METADATA_FILE, _TEST_FILE
    return all(any(pattern.fullmatch(file.name) for file in files) for pattern in patterns)


def open_cifar(path: Path) -> DataSource:
    """Return the official splits of the archive or extracted directory at `path`."""
    return DataSource(
        partial(_read_split, path, _TRAIN_FILE),
        partial(_read_split, path, _TEST_FILE),
        "the official split",
    )


def _read_split(path: Path, batch_pattern: re.Pattern[str], _: ReaderOptions) -> Samples:
    with translate_read_errors(path, "CIFAR"):
        files = _read_members(path, re.compile(f"{batch_pattern.pattern}|{_METADATA_FILE.pattern}"))
        metadata_names = list(filter(_METADATA_FILE.fullmatch, files))
        batch_names = sorted(files.keys() - metadata_names)
        DataError.require(
            metadata_names and batch_names,
            f"{path} lacks CIFAR's batches or class names; download it again",
        )
        DataError.require(
            not batch_names[0].startswith("data_batch") or len(batch_names) == 5,
            f"{path} has {len(batch_names)} of CIFAR-10's 5 training batches; download it again",
        )
        labels = _parse_labels(metadata_names[0], files[metadata_names[0]])
        batches = (_parse_batch(name, files.pop(name)) for name in batch_names)
        pixel_batches, target_batches = zip(*batches, strict=True)
        pixels = np.concatenate(pixel_batches)
        targets = np.concatenate(target_batches, dtype=np.int64)
    DataError.require(
        targets.shape == pixels.shape[:1] and targets.min() >= 0 and targets.max() < len(labels),
        f"the labels in {path} do not match its images; download it again",
    )
    return Samples(pixels, targets, labels)


def _read_members(path: Path, pattern: re.Pattern[str]) -> dict[str, bytes]:
    """Return the contents, by name, of the files in `path` that match `pattern`, in memory."""
    size_error = (
        f"{path} contains over {format_quantity(_MAX_EXTRACTED_BYTES, 'B')}, "
        "so it is not the published CIFAR"
    )
    if path.is_dir():
        files = [file for file in path.iterdir() if pattern.fullmatch(file.name)]
        byte_count = sum(file.stat().st_size for file in files)
        LimitError.require(byte_count <= _MAX_EXTRACTED_BYTES, size_error)
        return {file.name: file.read_bytes() for file in files}
    contents = {}
    with tarfile.open(path) as archive:
        for member in archive:
            LimitError.require(member.offset_data + member.size <= _MAX_EXTRACTED_BYTES, size_error)
            name = PurePosixPath(member.name).name
            is_match = member.isfile() and pattern.fullmatch(name)
            if is_match and (file := archive.extractfile(member)):
                contents[name] = file.read()
    return contents


def _parse_labels(file_name: str, content: bytes) -> tuple[str, ...]:
    if file_name.endswith(".txt"):
        return tuple(content.decode().split())
    metadata = _unpickle_dict(content)
    return tuple(map(_decode_text, metadata.get("fine_label_names") or metadata["label_names"]))


def _parse_batch(file_name: str, content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return uint8 `[count, 32, 32, 3]` and the class indices `[count]` of one batch file."""
    if file_name.endswith(".bin"):
        # CIFAR-100 has a coarse label before the fine one.
        label_bytes = 1 if "batch" in file_name else 2
        records = np.frombuffer(content, np.uint8).reshape(-1, label_bytes + _IMAGE_BYTES)
        planes, targets = records[:, label_bytes:], records[:, label_bytes - 1]
    else:
        batch = _unpickle_dict(content)
        _, shape, _, is_fortran, values = batch["data"].state
        planes = np.frombuffer(values, np.uint8).reshape(shape, order="F" if is_fortran else "C")
        targets = np.array(batch.get("fine_labels") or batch["labels"])
    return np.ascontiguousarray(planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)), targets


class _NumpyPlaceholder:
    """Replaces each NumPy class or function in a pickle, and only stores the pickled state."""

    def __init__(self, *_: Any) -> None:
        self.state: tuple[Any, ...] = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state


class _RestrictedUnpickler(pickle.Unpickler):
    """An unpickler that imports nothing, so a pickle can build containers but cannot run code."""

    def find_class(self, module: str, name: str) -> type:
        if name in ("_reconstruct", "ndarray", "dtype"):
            return _NumpyPlaceholder
        raise pickle.UnpicklingError(f"the pickle calls {module}.{name}, which is not allowed")


def _unpickle_dict(content: bytes) -> dict[str, Any]:
    entries = _RestrictedUnpickler(io.BytesIO(content), encoding="bytes").load()
    return {_decode_text(key): value for key, value in entries.items()}


def _decode_text(text: bytes | str) -> str:
    return text.decode() if isinstance(text, bytes) else text
