import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hwrc
from tests.training.calibration.models import (
    HOP,
    LABELS,
    build_calibrated_file,
    build_windowed_file,
    make_series,
)

CLASS_SEQUENCE = [0, 1, 0, 0, 2, 0, 1, 0]


@pytest.fixture(autouse=True)
def _write_model_and_recording(cli):
    build_calibrated_file().save("model.hwrc")
    np.savetxt("long.csv", make_series(CLASS_SEQUENCE), "%.3f", ",", header="a,b,c,d", comments="")


def test_run_continuous_prints_label_and_confidence_for_each_hop(cli):
    result = cli.run_json("run model.hwrc long.csv --continuous --probabilities")
    names = [f"probability {label}" for label in LABELS]
    assert result["columns"] == ["input", "step", "label", "confidence", *names]
    assert [row[1] for row in result["rows"]] == list(range(HOP - 1, 96, HOP))
    aligned_rows = result["rows"][5::6]
    assert [row[2] for row in aligned_rows] == [LABELS[index] for index in CLASS_SEQUENCE]
    for _, _, label, confidence, *probabilities in result["rows"]:
        assert confidence == probabilities[LABELS.index(label)] == max(probabilities)
        assert sum(probabilities) == pytest.approx(1, abs=1e-3)


def test_run_events_prints_one_row_per_keyword_as_python_and_onnx_do(cli):
    result = cli.run_json("run model.hwrc long.csv --events")
    assert result["columns"] == ["input", "time", "label", "confidence"]
    _, times, labels, _ = zip(*result["rows"], strict=True)
    assert labels == ("go", "stop", "go")
    np.testing.assert_allclose(times, [2.4, 6.0, 8.4], atol=0.7)
    events = hwrc.load("model.hwrc").detect_events("long.csv")
    assert [(event.time, event.label) for event in events] == list(zip(times, labels, strict=True))
    cli.run("export model.hwrc --onnx -o model.onnx")
    for flags in ("--events", "--continuous --unknown", "--probabilities"):
        expected = cli.run(f"run model.hwrc long.csv {flags}").stdout
        assert cli.run(f"run model.onnx long.csv {flags}").stdout == expected


def test_run_continuous_leaves_confidence_empty_for_model_without_head(cli):
    build_windowed_file().save("plain.hwrc")
    lines = cli.run("run plain.hwrc long.csv --continuous").stdout.splitlines()
    assert (lines[0], lines[12]) == ("input,step,label,confidence", "long.csv,23,go,")


def test_run_without_flags_labels_file_by_its_strongest_event(cli):
    np.savetxt("word.csv", make_series([0, 0, 2, 0]), "%.3f", ",", header="a,b,c,d", comments="")
    assert cli.run("run model.hwrc word.csv").stdout == "input,label\nword.csv,stop\n"


def test_eval_continuous_scores_labelled_log_and_plots_curve(cli):
    labels = np.repeat([LABELS[index] for index in [0, 1, 0, 0, 1, 0, 1, 0]], 12)
    header, *rows = Path("long.csv").read_text().splitlines()
    lines = [f"{header},word", *map(",".join, zip(rows, labels, strict=True))]
    Path("labelled.csv").write_text("\n".join(lines))
    result = cli.run_json("eval model.hwrc --data labelled.csv --target word --continuous")
    assert result["classes"] == {
        "go": {"labelled": 3, "detected": 2, "false_alarms": 0, "repeats": 0},
        "stop": {"labelled": 0, "detected": 0, "false_alarms": 1, "repeats": 0},
    }
    assert result["recall"] == pytest.approx(2 / 3)
    assert result["false_alarms_per_hour"] == pytest.approx(3600 / 9.6)
    assert (result["curve"][-1]["recall"], result["scored"]) == (0, 48)
    assert Path(result["plot"]).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("run brightness.hwrc images --continuous", "requires a windowed or per-step model"),
        ("run brightness.hwrc images --probabilities", "no output 'probabilities'"),
        ("run integrator.hwrc steps.csv --events", "no output 'event'"),
        ("run integrator.hwrc steps.csv --unknown", "require a classifier"),
        ("run model.hwrc long.csv --events --continuous", "fixed columns"),
        ("eval brightness.hwrc --data images --continuous", "no output 'event'"),
        ("eval brightness.hwrc --data images -o plot.png", "plot of --continuous"),
    ],
)
def test_commands_reject_flag_that_the_model_does_not_support(cli, command_line, message):
    assert message in cli.expect_error(command_line)


def test_run_escapes_characters_that_the_output_encoding_lacks():
    Path("steps.csv").rename("模型.csv")
    command = [sys.executable, "-m", "hwrc", "run", "integrator.hwrc", "模型.csv"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert output.splitlines()[1] == rb"\u6a21\u578b.csv,0,1.0,2.0"
