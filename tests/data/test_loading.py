"""Options, argument order and imports of the loading functions."""

import subprocess
import sys

import pytest
from PIL import Image

from hwrc.data import load_dataset, load_inputs
from hwrc.errors import DataError, SettingsError
from hwrc.program.ports import ImageInput
from tests.data.helpers import CSV_LINES, save_image


@pytest.mark.parametrize(
    ("data", "options", "error_class", "message"),
    [
        ("nowhere", {}, DataError, "nowhere does not exist.*digits"),
        ("digits", {"horizon": 2}, SettingsError, "--horizon .* does not apply to digits"),
        ("digits", {"target": ["y"]}, SettingsError, "--target does not apply to digits"),
        ("narma10", {"task": "classes"}, SettingsError, "--task does not apply"),
        ("digits", {"test": "narma10"}, DataError, "contains series"),
    ],
)
def test_load_dataset_rejects_missing_data_and_inapplicable_options(
    data, options, error_class, message
):
    with pytest.raises(error_class, match=message):
        load_dataset(data, **options)


def test_images_and_tables_load_without_heavy_imports(write_file, tmp_path):
    Image.new("L", (2, 2)).save(tmp_path / "x.png")
    write_file("x.csv", "".join(CSV_LINES))
    script = """
import sys
from hwrc.data import load_dataset, load_inputs
from hwrc.program.ports import ImageInput
load_dataset("digits")
load_dataset(sys.argv[1] + "/x.csv", target="y")
load_inputs([sys.argv[1] + "/x.png"], ImageInput(2, 2, 1))
print(*{"pandas", "pooch", "scipy", "sklearn", "soundfile", "torch"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]).split() == []


def test_load_inputs_preserves_argument_order(tmp_path):
    paths = [save_image(Image.new("L", (2, 2), i), tmp_path / f"d/{i}.png") for i in (10, 2, 1)]
    samples = load_inputs([paths[1], tmp_path / "d", paths[0]], ImageInput(1, 1, 1))
    assert samples.inputs.ravel().tolist() == [2, 1, 2, 10, 10]
    assert samples.sources[3] == str(paths[0])
