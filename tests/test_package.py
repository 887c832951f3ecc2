import numpy as np

import hwrc
from tests.docs import read_code_blocks


def test_package_exports_every_name_in_all():
    assert all(callable(getattr(hwrc, name)) for name in hwrc.__all__)
    assert not hasattr(hwrc, "nothing")


def test_python_page_examples_stream_generate_and_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec(
        "\n".join(text for language, text in read_code_blocks("python.md") if language == "python"),
        namespace,
    )
    assert np.array_equal(namespace["streamed"], namespace["forecast"])
    assert np.abs(namespace["future"][:10, 0] - np.sin(np.arange(2000, 2010) / 5)).max() < 0.1
    assert (tmp_path / "wave.onnx").exists()


def test_readme_example_forecasts_sine_wave(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = (
        text for language, text in read_code_blocks("../README.md") if language == "python"
    )
    exec(example, {})
    wave = np.sin(np.arange(301) / 5)
    assert np.abs(hwrc.load("wave.onnx").predict(wave[:-1])[-100:, 0] - wave[-100:]).max() < 0.01
