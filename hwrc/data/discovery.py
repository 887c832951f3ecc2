"""Resolve a data set name or a path to a `DataSource`, with its test split if it has one."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from hwrc.data.builtin import BUILTIN_NAMES, open_builtin_dataset
from hwrc.data.downloads import PUBLISHED_DATASETS, download_dataset
from hwrc.data.labels import format_names
from hwrc.data.readers import cifar, idx
from hwrc.data.readers.directories import (
    list_directory,
    list_files_recursively,
    read_directory,
    read_sample_files,
)
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.registry import get_reader_kind, get_sample_kind, load_reader
from hwrc.data.readers.selection import reject_unsupported_files, select_sample_files
from hwrc.data.readers.source import DataSource, SplitReader
from hwrc.data.readers.speech_commands import find_speech_commands
from hwrc.errors import DataError
from hwrc.progress import log_info

DATASET_NAMES = (*BUILTIN_NAMES, *PUBLISHED_DATASETS)

_TRAIN_WORD = re.compile(r"(?i)(?<![a-z])train(ing)?(?![a-z])")
_TEST_WORD = re.compile(r"(?i)(?<![a-z])test(ing)?(?![a-z])")
_VALIDATION_WORD = re.compile(r"(?i)(?<![a-z])val(id|idation)?(?![a-z])")
_UCR_SUFFIXES = (".ts", ".tsv", ".txt")


def find_data_source(data: str | Path, include_sibling: bool = True) -> DataSource:
    """Return the source at the path `data` or, if that does not exist, the data set of that name.

    With `include_sibling`, a UCR `X_TRAIN` file gets the adjacent `X_TEST` file as its test split.
    """
    DataError.require(str(data), "the data set name or path is an empty string")
    path = Path(data).expanduser()
    if path.is_dir():
        return _open_directory(path)
    if path.exists():
        test_path = _find_ucr_test_file(path) if include_sibling else None
        return _open_file_pair(path, test_path) if test_path else _open_file(path)
    names_by_key = {name.replace("-", ""): name for name in DATASET_NAMES}
    name = names_by_key.get(re.sub("[-_]", "", str(data).lower()), "")
    if name in BUILTIN_NAMES:
        return open_builtin_dataset(name)
    if name in PUBLISHED_DATASETS:
        return _open_directory(download_dataset(name))
    raise DataError(
        f"{data} does not exist; specify a file, a directory or one of {', '.join(DATASET_NAMES)}"
    )


def iterate_input_readers(
    paths: Sequence[str | Path], options: ReaderOptions
) -> Iterator[tuple[str, SplitReader]]:
    """Yield `(location, reader)` for `paths` in order. Consecutive media files share a reader."""
    for media_kind, group in itertools.groupby(map(str, paths), _get_media_kind):
        locations = list(group)
        if media_kind:
            yield locations[0], partial(read_sample_files, locations)
            continue
        for location in locations:
            path = Path(location).expanduser()
            if path.is_dir() and not _find_idx_or_cifar(path):
                files = select_sample_files(list_files_recursively(path), path, options)
                yield location, partial(read_sample_files, files)
            else:
                source = find_data_source(location, include_sibling=False)
                yield location, source.read_test or source.read_train


def _get_media_kind(path: str) -> str | None:
    """Return "images" or "audio" if `path` is such a file, and otherwise `None`."""
    kind = get_sample_kind(path)
    return kind if kind != "tables" and not Path(path).is_dir() else None


def _open_file(path: Path) -> DataSource:
    if path.suffix == ".dat" and path.with_suffix(".hea").is_file():
        path = path.with_suffix(".hea")  # The header describes a WFDB record's signal file.
    if idx.is_idx_file(path):
        return DataSource(partial(idx.read_idx, path))
    if cifar.is_cifar_archive(path):
        return cifar.open_cifar(path)
    DataError.require(
        not cifar.is_cifar_batch(path), f"{path} is one batch of CIFAR-10; specify its directory"
    )
    if get_reader_kind(path.name) == "samples":
        return DataSource(partial(load_reader(path.name), str(path)))
    DataError.require(
        not _get_media_kind(str(path)),
        f"{path} is one sample with no class; specify the parent of the class directories",
    )
    reject_unsupported_files([str(path)])
    from hwrc.data.readers.tabular import open_tabular_file

    return open_tabular_file(str(path))


def _open_file_pair(train_path: Path, test_path: Path) -> DataSource:
    train, test = _open_file(train_path), _open_file(test_path)
    return DataSource(train.read_train, test.read_train, f"the test data is {test_path.name}")


def _find_ucr_test_file(path: Path) -> Path | None:
    """Return the `X_TEST` file next to `path`, if `path` is a UCR archive's `X_TRAIN` file."""
    if path.suffix.lower() not in _UCR_SUFFIXES or not path.stem.endswith("_TRAIN"):
        return None
    stem = path.stem.removesuffix("TRAIN") + "TEST"
    candidates = [path.with_name(stem + suffix) for suffix in (path.suffix, *_UCR_SUFFIXES)]
    return next(filter(Path.is_file, candidates), None)


def _find_idx_or_cifar(directory: Path) -> DataSource | None:
    """Return the IDX or CIFAR data set in `directory` or its only subdirectory, if there is one."""
    subdirectories, all_files = list_directory(directory)
    files = [Path(file) for file in all_files if get_sample_kind(file) in (None, "tables")]
    if source := idx.find_idx_dataset(files):
        return source
    if cifar.is_extracted_cifar(files):
        return cifar.open_cifar(directory)
    if (child := _get_only_subdirectory(subdirectories)) and (source := _find_idx_or_cifar(child)):
        return source
    archives = list(filter(cifar.is_cifar_archive, files))
    return cifar.open_cifar(archives[0]) if len(archives) == 1 and not subdirectories else None


def _get_only_subdirectory(subdirectories: list[str]) -> Path | None:
    """Return the only entry of `subdirectories`, unless it is a symlink, which may be a cycle."""
    is_only = len(subdirectories) == 1 and not Path(subdirectories[0]).is_symlink()
    return Path(subdirectories[0]) if is_only else None


def _open_directory(directory: Path) -> DataSource:
    if source := _find_idx_or_cifar(directory) or find_speech_commands(directory):
        return source
    subdirectories, files = list_directory(directory)
    if source := _find_split_directories(list(map(Path, subdirectories))):
        return source
    if (child := _get_only_subdirectory(subdirectories)) and list_directory(child)[0]:
        return _open_directory(child)
    source = None if subdirectories else _find_split_files(directory, files)
    return source or DataSource(partial(read_directory, directory), directory=directory)


def _find_split_directories(directories: list[Path]) -> DataSource | None:
    """Return `train` with `test` or `val`, or such a pair with an affix, as in `train_set`."""
    for test_word, train in itertools.product((_TEST_WORD, _VALIDATION_WORD), directories):
        if not _TRAIN_WORD.search(train.name):
            continue
        template = _TRAIN_WORD.sub("*", train.name).lower()
        test = next(
            (d for d in directories if test_word.sub("*", d.name).lower() == template), None
        )
        # A data set of vehicles may have a class named "train".
        if test and (len(directories) <= 3 or list_directory(train)[0]):
            if skipped := [f"{d.name}/" for d in directories if d not in (train, test)]:
                DataError.require(
                    not any(map(_TRAIN_WORD.search, skipped)),
                    f"{train.parent} contains several training directories; merge them, or "
                    "specify one with --data and its test directory with --test",
                )
                log_info(f"Skipping {format_names(skipped)} beside {train.name}/ and {test.name}/.")
            return DataSource(
                _open_directory(train).read_train,
                _open_directory(test).read_train,
                f"the test data is {test.name}/",
            )
    is_train_only = len(directories) == 1 and _TRAIN_WORD.fullmatch(directories[0].name)
    return _open_directory(directories[0]) if is_train_only else None


def _find_split_files(directory: Path, files: list[str]) -> DataSource | None:
    """Return the `*train` and `*test` files among `files`, preferring `.ts` to a table format."""
    paths = [Path(file) for file in files if get_reader_kind(file) == "samples"]
    paths += [Path(file) for file in files if get_sample_kind(file) == "tables"]
    train = [path for path in paths if re.search(_TRAIN_WORD.pattern + "$", path.stem)]
    test = [path for path in paths if re.search(_TEST_WORD.pattern + "$", path.stem)]
    if not train or not test:
        return None
    DataError.require(
        len({path.stem for path in train + test}) == 2,
        f"{directory} contains several training or test files; "
        "specify one with --data and one with --test",
    )
    return _open_file_pair(train[0], test[0])
