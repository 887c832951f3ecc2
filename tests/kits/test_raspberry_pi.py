import csv
import dataclasses
import hashlib
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from PIL import Image

import hwrc
from hwrc.cli import main
from hwrc.footprint.measurement.device_results import read_device_results
from hwrc.program import ModelFile, Output
from tests.conformance.cases import CASES
from tests.targets.onnx.arm64 import arm64_python  # noqa: F401
from tests.training.anomaly.machines import fit_machine_model, simulate_machine
from tests.training.calibration.models import build_calibrated_file, make_series

CASES_BY_NAME = {case.name: case for case in CASES}
LABELS = ("=1+1", 'a "b",\nc\x1b[2J', "-1", "<i>")
ESCAPED_LABELS = ("'=1+1", r'a "b",\nc\x1b[2J', "-1", "<i>")
MODULES_MISSING_ON_PI = ["hwrc", "onnx", "scipy", "soundfile", "pandas"]
LAUNCHER = """
import runpy, sys
sys.modules.update(dict.fromkeys(sys.argv.pop(1).split(",")))
runpy.run_path("pi/run.py", run_name="__main__")
"""


@pytest.fixture(autouse=True)
def _change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export_kit(case_name, streaming=False, output=None, **input_overrides):
    """Write model.hwrc and the kit directory `pi` for a conformance case, and return the model."""
    program = CASES_BY_NAME[case_name].program
    port = dataclasses.replace(program.input, **input_overrides)
    program = dataclasses.replace(program, input=port, output=output or program.output)
    model = hwrc.Model(ModelFile(program))
    model.save("model.hwrc")
    model.export_kit("pi", "raspberry-pi", streaming=streaming)
    return model


def export_audio_kit():
    output = Output(np.ones(3), np.zeros(3), names=("a", "b", "@c\a"))
    return export_kit("like-audio", True, output, sample_rate=300, exponent=np.array([15]))


def build_command(*arguments, python=(sys.executable,), has_pillow=False):
    blocked_modules = ",".join(MODULES_MISSING_ON_PI + ["PIL"] * (not has_pillow))
    return [*python, "-c", LAUNCHER, blocked_modules, "pi/model.onnx", *arguments]


def run_kit(*arguments, stdin=b"", **options):
    return subprocess.run(build_command(*arguments, **options), input=stdin, capture_output=True)


def predict_rows(*arguments, **options):
    process = run_kit(*arguments, **options)
    assert process.returncode == 0, process.stderr
    return list(csv.reader(io.StringIO(process.stdout.decode())))


def parse_scores(rows, first_column=1):
    return np.array([row[first_column:] for row in rows], np.float32)


def write_photos():
    """Write photos with an orientation tag, CMYK, grey and transparency, and return the names."""
    blocks = np.random.default_rng(0).integers(0, 256, (6, 8, 4), np.uint8)
    photo = Image.fromarray(blocks).resize((400, 300))
    exif = Image.Exif()
    exif[0x0112] = 6
    photo.convert("RGB").save("rotated.JPG", exif=exif)
    photo.convert("CMYK").save("cmyk.jpg")
    photo.convert("L").save("grey.webp")
    photo.save("transparent.png")
    return ["rotated.JPG", "cmyk.jpg", "grey.webp", "transparent.png"]


def flip_weight_bit():
    """Corrupt pi/model.onnx so that it remains a valid ONNX file."""
    import onnx

    path = Path("pi/model.onnx")
    content = bytearray(path.read_bytes())
    weights = max((tensor.raw_data for tensor in onnx.load(path).graph.initializer), key=len)
    content[content.index(weights) + len(weights) // 2] ^= 1
    path.write_bytes(content)
    onnx.checker.check_model(path)


def test_kit_classifies_images_from_files_and_stdin_with_escaped_labels():
    case = CASES_BY_NAME["like-vir-grid"]
    images, class_indices = case.raw, case.expected.argmax(axis=1)
    labels = tuple(np.roll(LABELS, class_indices[0]).tolist())
    export_kit("like-vir-grid", output=Output.from_labels(labels, 1))
    expected = np.roll(ESCAPED_LABELS, class_indices[0])[class_indices].tolist()
    np.save("first.npy", images[0])
    np.save("=second.npy", images[1])
    assert predict_rows("first.npy", "=second.npy", "-", stdin=images.tobytes()) == [
        ["source", "label"],
        ["first.npy", "'=1+1"],
        ["'=second.npy", expected[1]],
        *(["stdin", label] for label in expected),
    ]


def test_kit_escapes_control_characters_in_labels_headers_and_file_names():
    case = CASES_BY_NAME["like-vir-grid"]
    labels = tuple(f"\x1b]0;{index}\a" for index in range(4))
    export_kit("like-vir-grid", output=Output.from_labels(labels, 1))
    np.save("\x1b.npy", case.raw[0])
    process = run_kit("\x1b.npy", "\x1b-missing.npy", "--scores")
    header, row = csv.reader(io.StringIO(process.stdout.decode()))
    assert header[2] == r"score \x1b]0;0\x07"
    assert row[:2] == [r"\x1b.npy", rf"\x1b]0;{case.expected[0].argmax()}\x07"]
    assert process.stderr.startswith(rb"\x1b-missing.npy: No such file")


def test_kit_scores_of_photos_equal_those_of_hwrc_run():
    export_kit("like-vir-grid", output=Output.from_labels(LABELS, 1))
    arguments = [*write_photos(), "--scores"]
    _, *rows = predict_rows(*arguments, has_pillow=True)
    result = CliRunner().invoke(main, ["run", "model.hwrc", *arguments, "--json"])
    scores = parse_scores(rows, 2).tolist()
    assert scores == [row[2:] for row in json.loads(result.stdout)["rows"]]
    assert len(set(map(tuple, scores))) == 4


def test_kit_prints_each_prediction_before_reading_the_next_row():
    program = export_kit("like-r2sp", streaming=True, names=("x", "y")).program
    series = CASES_BY_NAME["like-r2sp"].raw[0]
    expected_rows = program.output.dequantize(program.reference(series[None]))[0]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(build_command("-"), **pipes) as process:
        process.stdin.write("time,y,x\n")
        for step, ((x, y), expected) in enumerate(zip(series, expected_rows, strict=True)):
            process.stdin.write(f"noon,{y},{x}\n")
            if step == 0:
                assert process.stdout.readline() == "source,output_0,output_1\n"
            prediction = process.stdout.readline().split(",")[1:]
            np.testing.assert_allclose(np.float32(prediction), expected, 1e-6)
    assert process.returncode == 0


def test_kit_scores_audio_from_file_stream_and_windows():
    clips = CASES_BY_NAME["like-audio"].raw
    expected = export_audio_kit().program.reference(clips / 32768)
    pcm = clips.astype("<i2")
    soundfile.write("clip.wav", pcm[0], 300)
    header, *rows = predict_rows("clip.wav", "-", stdin=pcm[1].tobytes())
    assert header == ["source", "a", "b", r"'@c\x07"]
    assert len(rows) == 1 + 3
    np.testing.assert_array_equal(parse_scores(rows)[[0, -1]], expected)
    _, *rows = predict_rows("--window", "70", "-", stdin=pcm.tobytes())
    np.testing.assert_array_equal(parse_scores(rows), expected)


def test_kit_reads_extensible_wav_as_hwrc_does():
    model = export_audio_kit()
    pcm = np.random.default_rng(0).integers(-30_000, 30_000, (70, 3), np.int16)
    soundfile.write("extensible.wav", pcm, 300, "PCM_16", format="WAVEX")
    assert Path("extensible.wav").read_bytes()[20:22] == b"\xfe\xff"
    _, *rows = predict_rows("extensible.wav")
    np.testing.assert_array_equal(parse_scores(rows)[0], model.scores("extensible.wav"))


@pytest.mark.parametrize(
    ("frame_count", "sample_rate", "subtype", "message"),
    [
        (70, 300, "FLOAT", "expected a 16-bit PCM WAV file"),
        (70, 300, "PCM_24", "got 24-bit audio at 300 Hz"),
        (70, 600, "PCM_16", "got 16-bit audio at 600 Hz"),
        (0, 300, "PCM_16", "no audio frames"),
    ],
)
def test_kit_rejects_unsupported_wav(frame_count, sample_rate, subtype, message):
    export_audio_kit()
    soundfile.write("clip.wav", np.zeros(frame_count), sample_rate, subtype, format="WAVEX")
    process = run_kit("clip.wav")
    assert process.returncode == 1
    assert message in process.stderr.decode()


@pytest.mark.parametrize("arguments", [["image.npy"], ["--time", "result.json"]])
def test_kit_rejects_model_with_flipped_bit(arguments):
    export_kit("like-vir-grid")
    np.save("image.npy", CASES_BY_NAME["like-vir-grid"].raw[0])
    flip_weight_bit()
    process = run_kit(*arguments)
    assert (process.returncode, process.stdout) == (1, b"")
    assert process.stderr.startswith(b"pi/model.onnx: ")
    assert b"checksum" in process.stderr


def test_kit_warns_of_clipped_input_with_the_count_of_hwrc():
    port = export_kit("like-r2sp", streaming=True).input
    limits = np.array([[port.range.low], [port.range.high]])
    in_range = limits / port.scale + port.offset
    out_of_range = (limits + np.array([[-1], [1]])) / port.scale + port.offset
    assert [port.count_clipped(series[None]) for series in (in_range, out_of_range)] == [0, 4]
    np.savetxt("in-range.csv", in_range, delimiter=",")
    np.savetxt("clipped.csv", out_of_range, delimiter=",")
    process = run_kit("clipped.csv", "in-range.csv", "-", stdin=Path("clipped.csv").read_bytes())
    assert process.returncode == 0
    assert [line.split(" input")[0] for line in process.stderr.decode().splitlines()] == [
        "clipped.csv: warning: clipped 4",
        "-: warning: clipped 2",
        "-: warning: in total, clipped 4",
    ]


@pytest.mark.parametrize(("case_name", "steps"), [("like-vir", None), ("like-r2sp", 100)])
def test_profile_reads_kit_benchmark_result(case_name, steps):
    export_kit(case_name)
    predict_rows("--time", "result.json", "--seconds", "0")
    (result,) = read_device_results(Path("result.json"))
    assert result["sha256"] == hashlib.sha256(Path("pi/model.onnx").read_bytes()).hexdigest()
    assert result.get("steps") == steps
    assert 0 < result["latency_ms"] <= result["latency_p99_ms"]
    assert 0 < result["ram_bytes"] < result["process_bytes"]


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        ("a.csv", "0,0\n0,nan\n", "a.csv: series 0 has nan at step 1, channel 1"),
        ("a.csv", "0,0\n1e39,0\n", "a.csv: series 0 has inf at step 1, channel 0"),
        ("- --window 2", "0,0\n" * 3 + "nan,0\n", "-: series 0 has nan at step 3, channel 0"),
        ("a.csv", "1,2\n3\n", "a.csv: line 2 does not contain 2 numbers"),
        ("a.csv", "", "a.csv: expected shape [time, 2] with at least one step"),
        ("-", "", "-: the model has no state inputs; export with --streaming, or use --window"),
    ],
)
def test_kit_reports_invalid_input_in_one_line(arguments, content, message):
    export_kit("like-r2sp")
    Path("a.csv").write_text(content)
    process = run_kit(*arguments.split(), stdin=content.encode())
    (line,) = process.stderr.decode().splitlines()
    assert process.returncode == 1
    assert line.startswith(message)


@pytest.mark.toolchain
def test_kit_on_arm64_matches_image_model_and_rejects_flipped_bit(arm64_python):  # noqa: F811
    model = export_kit("like-vir-grid", output=Output.from_labels(LABELS, 1))
    images, photo = CASES_BY_NAME["like-vir-grid"].raw, write_photos()[-1]
    options = {"python": arm64_python, "has_pillow": True, "stdin": images.tobytes()}
    _, *rows = predict_rows(photo, "-", "--scores", **options)
    expected = [model.scores(photo), *model.scores(images)]
    np.testing.assert_array_equal(parse_scores(rows, 2), expected)
    flip_weight_bit()
    assert b"checksum" in run_kit("-", **options).stderr


@pytest.mark.toolchain
def test_kit_on_arm64_matches_audio_model_and_checks_input(arm64_python):  # noqa: F811
    clips = CASES_BY_NAME["like-audio"].raw
    expected = export_audio_kit().program.reference(clips / 32768)
    pcm = clips.astype("<i2")
    soundfile.write("extensible.wav", pcm[0], 300, format="WAVEX")
    np.save("clipped.npy", np.full(70, 2.0))
    np.save("nan.npy", np.full(70, np.nan))
    sources = "extensible.wav", "-", "clipped.npy", "nan.npy"
    process = run_kit(*sources, stdin=pcm[1].tobytes(), python=arm64_python)
    _, *rows = csv.reader(io.StringIO(process.stdout.decode()))
    np.testing.assert_array_equal(parse_scores(rows)[[0, 3]], expected)
    assert process.returncode == 1
    assert b"clipped.npy: warning: clipped 70 input values" in process.stderr
    assert b"nan.npy: series 0 has nan at step 0" in process.stderr


def assert_kit_matches_hwrc_run(series, *options):
    """Compare the kit's table with that of `hwrc run`, and return the kit's rows."""
    np.save("series.npy", series)
    header, *rows = predict_rows("series.npy", *options)
    output = CliRunner().invoke(main, ["run", "model.hwrc", "series.npy", *options]).stdout
    expected_header, *expected = csv.reader(io.StringIO(output))
    assert header[1:] == expected_header[1:]
    assert len(rows) == len(expected) > 0
    for row, expected_row in zip(rows, expected, strict=True):
        for name, cell, expected_cell in zip(header[1:], row[1:], expected_row[1:], strict=True):
            parse = str if name == "label" else np.float32
            assert parse(cell) == parse(expected_cell)
    return rows


@pytest.mark.parametrize("options", ["--probabilities", "--continuous --scores", "--events"])
def test_kit_confidences_and_events_match_hwrc_for_file_and_stream(options):
    model, series = hwrc.Model(build_calibrated_file()), make_series([0, 1, 0, 0, 2, 2, 0], 3)
    model.save("model.hwrc")
    model.export_kit("pi", "raspberry-pi", streaming=True)
    rows = assert_kit_matches_hwrc_run(series, *options.split())
    if options != "--probabilities":
        lines = "".join(",".join(map(str, step)) + "\n" for step in series)
        _, *streamed = predict_rows("-", *options.split(), stdin=lines.encode())
        assert [row[1:] for row in streamed] == [row[1:] for row in rows]


def test_kit_anomaly_rows_match_hwrc():
    model = fit_machine_model()
    model.save("model.hwrc")
    model.export_kit("pi", "raspberry-pi")
    (row,) = assert_kit_matches_hwrc_run(simulate_machine(400, 1, pressure=6))
    assert row[2:] == ["1", "1"]


def test_kit_rejects_truncated_wav():
    export_audio_kit()
    soundfile.write("clip.wav", np.zeros(100), 300, "PCM_16")
    Path("clip.wav").write_bytes(Path("clip.wav").read_bytes()[:-20])
    assert b"truncated: 90 of 100 frames" in run_kit("clip.wav").stderr


def test_kit_keeps_aspect_ratio_of_portrait_photo():
    model = export_kit("like-vir-grid", keeps_aspect_ratio=True)
    pixels = np.random.default_rng(0).integers(256, size=(9, 3, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize((30, 90)).save("portrait.png")
    _, *rows = predict_rows("portrait.png", "--scores", has_pillow=True)
    np.testing.assert_array_equal(np.float32(rows[0][2:]), model.scores("portrait.png"))


def test_kit_subtracts_input_offsets_in_float64():
    program = CASES_BY_NAME["like-r2sp"].program
    model = hwrc.Model(ModelFile(program, settings={"data": {"input_offsets": [1e12, 0]}}))
    model.export_kit("pi", "raspberry-pi")
    series = CASES_BY_NAME["like-r2sp"].raw[0]
    np.save("series.npy", series + np.array([1e12, 0]))
    expected = program.output.dequantize(program.reference(series[None]))[0]
    np.testing.assert_allclose(parse_scores(predict_rows("series.npy")[1:]), expected, 1e-6)
