import numpy as np
import pytest

from hwrc.data import load_dataset
from hwrc.data.readers.file_names import infer_name_labels
from hwrc.errors import DataError


def format_table(seed, row_count=30):
    rows = np.random.default_rng(seed).normal(size=(row_count, 2))
    return "a,b\n" + "".join(f"{a:.3f},{b:.3f}\n" for a, b in rows)


@pytest.mark.parametrize(
    ("stems", "expected"),
    [
        ("idle.0 idle.1 wave.x9.ingestion", "idle idle wave"),
        ("idle01 idle02 wave-1 wave-2", "idle idle wave wave"),
        ("turn_left_1 turn_left_2 turn_up_1 turn_up_2", "turn_left turn_left turn_up turn_up"),
        ("punch flex", "punch flex"),
        ("rec0 rec1 rec2", None),
        ("1 2 3", None),
        ("IMG_1 IMG_2 sunset", None),
        ("0_ann_0 0_ann_1 1_ann_0 1_ann_1", None),
        ("ann_walk_1 ann_walk_2 ann_sit_1 ann_sit_2 bob_sit_1 bob_sit_2", None),
        ("2024-01-01_1 2024-01-01_2 2024-01-02_1 2024-01-02_2", None),
        ("2024.01.1 2024.01.2 2025.01.1 2025.01.2", None),
    ],
)
def test_classes_are_inferred_only_from_unambiguous_names(stems, expected):
    files = [f"dir/{stem}.csv" for stem in stems.split()]
    labels = infer_name_labels(files, allows_one_class=False, allows_one_file_per_class=True)
    assert (labels and " ".join(labels.values())) == expected


def test_flat_directory_is_labelled_by_name_and_says_so(write_file, tmp_path, read_log):
    for index in range(12):
        write_file(f"{('idle', 'wave')[index % 2]}.{index}.csv", format_table(index))
    train = load_dataset(tmp_path).train
    assert all(
        train.labels[y] in path for y, path in zip(train.targets, train.sources, strict=True)
    )
    assert "classes from the file names: 'idle', 'wave'" in read_log()


def test_flat_directory_without_classes_is_rejected(write_file, tmp_path):
    for index in range(6):
        write_file(f"rec{index}.csv", format_table(index))
    with pytest.raises(DataError, match=r"no class directories.*wave\.1\.csv.*--target"):
        load_dataset(tmp_path)


def test_files_without_a_suffix_are_tables(write_file, tmp_path):
    for index in range(6):
        write_file(f"rec{index}", format_table(index))
    write_file("LICENSE", "Permission is granted")
    dataset = load_dataset(tmp_path, target=["b"])
    assert len(dataset.train) + len(dataset.test) == 6


def test_notes_and_predictions_beside_recordings_are_skipped(write_file, tmp_path, read_log):
    for index in range(6):
        write_file(f"day/rec{index}.csv", format_table(index))
    for name in ("day/notes.xlsx", "metadata.json", "CHANGES"):
        write_file(name, "not a table")
    write_file("day/predicted.csv", "input,step,b\nrec0.csv,0,1.5\n")
    dataset, log = load_dataset(tmp_path, target=["b"]), read_log()
    assert len(dataset.train) + len(dataset.test) == 6
    assert all(name in log for name in ("notes.xlsx", "metadata.json", "CHANGES", "predicted.csv"))


def test_blank_lines_separate_the_captures_of_one_file_per_class(write_file, tmp_path):
    for offset, name in ((0, "flex"), (5, "punch")):
        captures = [format_table(offset + i, 20 + i).removeprefix("a,b\n") for i in range(5)]
        write_file(f"{name}.csv", "a,b\n" + "\n".join(captures))
    dataset = load_dataset(tmp_path)
    assert dataset.train.count_classes().tolist() == [4, 4]
    lengths = sorted(map(len, dataset.train.inputs + dataset.test.inputs))
    assert lengths == sorted([20, 21, 22, 23, 24] * 2)


def test_one_continuous_file_per_class_is_split_in_time(write_file, tmp_path):
    for seed, name in enumerate(("flex", "punch")):
        write_file(f"{name}.csv", format_table(seed, 500))
    dataset = load_dataset(tmp_path)
    assert dataset.train.count_classes().tolist() == [400, 400]
    assert dataset.test.count_classes().tolist() == [100, 100]
