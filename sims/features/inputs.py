"""Seeded input files in common formats. No default of hwrc was tuned on them."""

from pathlib import Path

import numpy as np
import soundfile
from PIL import Image
from scipy.signal import lfilter
from scipy.sparse import random_array

from sims.features.sizes import SIZES, InputSize

CLASSES = ("ant", "bee", "cat", "dog", "eel")


def write_inputs(directory: Path, size: InputSize) -> None:
    rng, small_size = np.random.default_rng(0), SIZES["small"]
    for name, count, suffix, write_sample in (
        ("photos", size.photo_count, "jpg", _write_photo),
        ("few-photos", small_size.photo_count, "jpg", _write_photo),
        ("motions", size.recording_count, "csv", _write_motion),
        ("sounds", size.recording_count, "wav", _write_sound),
    ):
        for index in range(count):
            class_index = index % len(CLASSES)
            path = directory / name / CLASSES[class_index] / f"{index}.{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            write_sample(path, class_index, rng)
    _write_table(directory / "table.csv", size.row_count, rng)
    _write_table(directory / "short.csv", small_size.row_count, rng)
    recurrent = random_array((size.units,) * 2, density=10 / size.units, rng=rng).toarray()
    np.savez(
        directory / "weights.npz", recurrent=recurrent * rng.choice([-0.5, 0.5], recurrent.shape)
    )


def _write_photo(path, class_index, rng):
    stripes = np.sin(np.arange(160) * (class_index + 1) / 20 + rng.uniform(0, 7))[:, None]
    pixels = 128 + 60 * stripes + rng.uniform(-60, 60, (120, 160, 3))
    Image.fromarray(pixels.astype(np.uint8)).resize((640, 480), Image.Resampling.NEAREST).save(path)


def _write_motion(path, class_index, rng):
    time = np.arange(rng.integers(100, 300)) / 50
    impulses = rng.normal(0, 3, (len(time), 3)) * (rng.random((len(time), 1)) < 0.05)
    response = lfilter([1], [1, -1.9 * np.cos(0.3 + 0.25 * class_index), 0.9], impulses, axis=0)
    rows = np.column_stack([time, rng.normal(response + np.array([0, 0, 9.81]), 0.2)])
    np.savetxt(path, rows, "%.3f", ",", header="time,x,y,z", comments="")


def _write_sound(path, class_index, rng):
    tone = np.sin(np.arange(16_000) * (0.1 + 0.03 * class_index) * rng.uniform(0.9, 1.1))
    soundfile.write(path, 0.2 * tone + rng.normal(0, 0.1, tone.shape), 16_000)


def _write_table(path, row_count, rng):
    drift = lfilter([1], [1, -0.95], rng.normal(size=(row_count, 7)), axis=0)
    values = 20 + drift + 5 * np.sin(np.arange(row_count)[:, None] * 2 * np.pi / 24 + np.arange(7))
    dates = np.datetime64("2000-01-01T00:00") + np.arange(row_count) * np.timedelta64(1, "h")
    cells = np.column_stack([dates.astype(str), np.char.mod("%.3f", values)])
    np.savetxt(path, cells, "%s", ",", header="date,a,b,c,d,e,f,g", comments="")
