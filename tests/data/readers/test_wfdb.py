import numpy as np
import pytest

from hwrc.data import load_dataset
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.wfdb import read_wfdb_record
from hwrc.errors import DataError

wfdb = pytest.importorskip("wfdb")

COUNTS = np.random.default_rng(0).integers(-1000, 1000, (100, 2)).astype("<i2")


def write_record(directory, name="rec", counts=COUNTS):
    """Write two 16-bit signals at 360 Hz, with 200 counts per mV and a baseline of 24."""
    directory.mkdir(exist_ok=True)
    counts.tofile(directory / f"{name}.dat")
    signals = "".join(f"{name}.dat 16 200(24)/mV 16 0 0 0 0 {lead}\n" for lead in ("MLII", "V5"))
    (directory / f"{name}.hea").write_text(f"{name} 2 360 100\n{signals}")
    return directory / f"{name}.hea"


@pytest.mark.parametrize("suffix", [".hea", ".dat"])
def test_record_has_physical_units_names_and_rate(suffix, tmp_path):
    train = load_dataset(write_record(tmp_path).with_suffix(suffix), horizon=1).train
    assert (train.channel_names, train.step_rate) == (("MLII", "V5"), 360)
    np.testing.assert_allclose(train.inputs[0][:50], (COUNTS[:50] - 24) / 200, 1e-6)


def test_annotations_label_every_step(tmp_path):
    path = write_record(tmp_path)
    notes = ["(N", "", "(AFIB", ""]
    positions = np.array([5, 20, 50, 61])
    annotations = wfdb.Annotation("rec", "atr", positions, list("+N+V"), aux_note=notes)
    wfdb.write_annotations(tmp_path / "rec.atr", annotations)
    columns = read_wfdb_record(str(path), ReaderOptions()).columns
    assert columns["beat"].text.tolist() == ["N"] * 41 + ["V"] * 59
    assert columns["rhythm"].text.tolist() == ["N"] * 50 + ["AFIB"] * 50


def test_class_directories_count_each_record_once(tmp_path):
    for index in range(10):
        write_record(tmp_path / "ab"[index % 2], f"rec{index}", np.roll(COUNTS, 7 * index) + index)
    dataset = load_dataset(tmp_path)
    assert len(dataset.train) + len(dataset.test) == 10


def test_truncated_signal_file_is_rejected(tmp_path):
    with pytest.raises(DataError, match=r"rec\.hea as a WFDB record"):
        load_dataset(write_record(tmp_path, counts=COUNTS[:60]), horizon=1)
