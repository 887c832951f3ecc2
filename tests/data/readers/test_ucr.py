"""The .ts and .tsv files of the UCR and UEA archives."""

import pytest

from hwrc.data import load_dataset, load_inputs
from hwrc.errors import DataError
from tests.data.helpers import (
    assert_samples_equal,
    create_series_port,
)

HEADER = "# A comment\n@problemName X\n@classLabel true -1 2 10\n@data\n"
TS = HEADER + "1,2,3,4:10\n5,6,7:-1\n8,9,0,?:2\n"
TSV = "1.0e+01\t1\t2\t3\t4\n-1.0\t5\t6\t7\tNaN\n2\t8\t9\t0\tNaN\n"


def test_tsv_and_ts_match_and_sibling_test_file_is_found(write_file):
    write_file("X_TEST.ts", TS)
    dataset = load_dataset(write_file("X_TRAIN.tsv", TSV))
    assert "X_TEST.ts" in dataset.split_description
    assert_samples_equal(dataset.train, dataset.test)
    assert [x.ravel().tolist() for x in dataset.train.inputs] == [
        [1, 2, 3, 4],
        [5, 6, 7],
        [8, 9, 0],
    ]
    assert [dataset.train.labels[y] for y in dataset.train.targets] == ["10", "-1", "2"]


def test_explicit_test_file_is_not_replaced_by_sibling(write_file):
    train = write_file("X_TRAIN.ts", HEADER + "1,2:10\n")
    assert len(load_dataset(write_file("X_TEST.ts", TS), train).test) == 1


def test_ucr_directory_provides_test_split(write_file, tmp_path):
    write_file("X_TRAIN.ts", TS)
    write_file("X_TEST.ts", HEADER + "1,2:10\n")
    write_file("X.txt", "A description")
    assert load_dataset(tmp_path).test.targets.tolist() == [2]


def test_class_spelling_follows_header_declaration(write_file):
    path = write_file("x.TS", "@classLabel True Walk Run\n@data\n1,2:walk\n3,4:Walk\n5,6:RUN\n")
    assert load_dataset(path, path).train.labels == ("Run", "Walk")


def test_ts_loads_multiple_channels_and_value_targets(write_file):
    path = write_file("x.ts", "@targetLabel true\n@data\n1,2,3:4,5,6:0.5\n")
    test = load_dataset(path, path).test
    assert test.inputs[0].tolist() == [[1, 4], [2, 5], [3, 6]]
    assert test.targets.tolist() == [[0.5]]


@pytest.mark.parametrize(("name", "content"), [("x.ts", TS), ("x.tsv", TSV)])
def test_load_inputs_excludes_label(name, content, write_file):
    path = write_file(name, content)
    samples = load_inputs([path], create_series_port(1))
    assert samples.inputs[1].ravel().tolist() == [5, 6, 7]
    assert samples.sources[1] == f"{path}[1]"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TS.replace("6", "?"), "line 6 has NaN at step 1, channel 0"),
        (TS.replace("6", "x"), "line 6: .*'x'"),
        (TS.replace("7:-1", "7:1,2,3:-1"), "line 6 has 2 channels"),
        (TS.replace(":-1", ":3"), "line 6 ends in the class '3'"),
        (TS[:-5], "line 7 has no label"),
        ("@timeStamps true\n" + HEADER + "(0,1),(1,2),(2,3),(9,4):2\n", "not evenly spaced"),
        ("", "no series"),
    ],
)
def test_ts_errors_name_line_and_cause(content, message, write_file):
    with pytest.raises(DataError, match=message):
        load_dataset(write_file("x.ts", content))


@pytest.mark.parametrize(
    ("missing", "expected"),
    [("interpolate", [[1, 2, 3, 4], [5, 6, 7], [8, 9, 0]]), ("drop", [[1, 2, 3, 4], [8, 9, 0]])],
)
def test_missing_option_interpolates_values_or_drops_series(missing, expected, write_file):
    path = write_file("x.ts", TS.replace("6", "?"))
    train = load_dataset(path, path, missing=missing).train
    assert [x.ravel().tolist() for x in train.inputs] == expected
    assert train.labels[train.targets[-1]] == "2"


@pytest.mark.parametrize("time_format", ["{}", "2007-01-01 00:0{}:00"])
def test_evenly_spaced_timestamps_are_removed(time_format, write_file):
    channel = ",".join(f"({time_format.format(i)},{i * i})" for i in range(3))
    path = write_file(
        "x.ts", f"@timeStamps true\n@targetLabel true\n@data\n{channel}:{channel}:1.5"
    )
    assert load_dataset(path, path).train.inputs[0].tolist() == [[0, 0], [1, 1], [4, 4]]
