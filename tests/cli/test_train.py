import errno
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from hwrc import train
from hwrc.cli import main
from hwrc.models.registry import get_model_spec
from hwrc.program import ModelFile
from tests.cli.models import make_half_bright_image

TRAIN_FORECAST = "train --data wave.csv --target y --horizon 1 --units 16 --no-tune"
TRAIN_IMAGES = "train --data photos --units 8 --epochs 2 --quantized-epochs 1"


@pytest.fixture(autouse=True)
def _write_training_data(cli):
    Path("wave.csv").write_text("y\n" + "\n".join(map(str, np.sin(np.arange(600) / 3))))
    rng = np.random.default_rng(0)
    for number in range(20):
        path = Path("photos", "ab"[number % 2], f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        image = make_half_bright_image(number % 2).repeat(2, 0).repeat(2, 1)
        Image.fromarray(image + rng.integers(50, size=(8, 8), dtype=np.uint8)).save(path)


def test_train_forecast_score_equals_eval_score_of_onnx_export(cli):
    result = cli.run_json(TRAIN_FORECAST)
    assert result["path"] == "runs/wave-esn.hwrc"
    assert max(result["float"]["nrmse"], result["integer"]["nrmse"]) < 0.1
    assert result["persistence"]["nrmse"] == pytest.approx(1 / 3, rel=0.05)
    cli.run("export --onnx")
    assert (
        cli.run_json("eval runs/wave-esn.onnx --data wave.csv")["nrmse"]
        == (result["integer"]["nrmse"])
    )

    repeated = cli.run(TRAIN_FORECAST)
    assert "Read wave" in repeated.stderr
    assert "1 step ahead" in repeated.stderr
    assert "persistence" in repeated.stdout
    assert "Saved runs/wave-esn-2.hwrc" in repeated.stdout


def test_python_train_returns_same_model_as_command_and_writes_no_file(cli):
    files_before = cli.read_files()
    model = train("wave.csv", target="y", horizon=1, units=16, tune=False)
    assert cli.read_files() == files_before
    model.save("python.hwrc")
    assert (
        Path(cli.run_json(TRAIN_FORECAST)["path"]).read_bytes() == Path("python.hwrc").read_bytes()
    )


@pytest.mark.parametrize("option", ["--units 10000000", "--seed -1", "--epochs 0", "--leak 2"])
def test_train_rejects_out_of_range_setting_before_reading_data(cli, monkeypatch, option):
    monkeypatch.delattr("hwrc.data.load_dataset")
    assert f"{option.split()[0][2:]} must be" in cli.expect_error(f"train --data wave.csv {option}")


def test_torchrun_worker_with_nonzero_rank_writes_and_prints_nothing(cli, monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "x", "WORLD_SIZE": "2", "RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    files_before = cli.read_files()
    assert cli.run(TRAIN_FORECAST).output == ""
    assert cli.read_files() == files_before


@pytest.mark.parametrize(
    ("variable", "value", "command_line"),
    [("RANK", "1", TRAIN_FORECAST), ("WORLD_SIZE", "2", TRAIN_IMAGES)],
)
def test_train_ignores_torchrun_variable_outside_of_torchrun(
    cli, monkeypatch, variable, value, command_line
):
    monkeypatch.setenv(variable, value)
    assert "Saved m.hwrc" in cli.run(f"{command_line} -o m.hwrc").stdout
    assert "integer" in cli.run_json("inspect m.hwrc")["scores"]


def test_train_records_fractional_sample_rate_of_table(cli):
    cli.run(f"{TRAIN_FORECAST} --sample-rate 0.25 -o m.hwrc")
    assert cli.run_json("inspect m.hwrc")["settings"]["data"]["step_rate"] == 0.25


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", None),
        ("--feedback --units 8", True),
        ("--no-feedback", False),
        ("--feedback 0.9", 0.9),
    ],
)
def test_feedback_option_parses_as_switch_or_number(arguments, expected):
    context = main.get_command(None, "train").make_context("train", arguments.split())
    assert repr(context.params["feedback"]) == repr(expected)


def test_interrupted_image_training_resumes_only_with_same_command(cli, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ModelFile, "save", raise_interrupt)
        assert cli.invoke(TRAIN_IMAGES).exit_code != 0
    assert [path.suffix for path in Path("runs").iterdir()] == [".checkpoint"]

    assert "Resuming" not in cli.run(TRAIN_IMAGES, "--seed", "1", "-o", "runs/other.hwrc").stderr
    resumed = cli.run(TRAIN_IMAGES)
    assert "Resuming" in resumed.stderr
    assert "true \\ predicted" in resumed.stdout
    assert sorted(path.name for path in Path("runs").iterdir()) == [
        "other.hwrc",
        "photos-vir-grid.hwrc",
    ]


def test_train_reports_full_disk_while_saving_checkpoint(cli, monkeypatch):
    class FullDisk(io.BytesIO):
        def write(self, data):
            if self.tell() + len(data) > 2000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    save = torch.save
    monkeypatch.setattr(torch, "save", lambda state, _: save(state, FullDisk()))
    assert "free some space" in cli.expect_error(TRAIN_IMAGES)


def test_train_reports_torch_allocation_failure_as_out_of_memory(cli, monkeypatch):
    spec_class = type(get_model_spec("vir-grid"))
    monkeypatch.setattr(spec_class, "fit_model", lambda *_, **__: torch.empty(2**58))
    assert "out of memory" in cli.expect_error(TRAIN_IMAGES)


def test_baseline_training_writes_float_and_int8_onnx_with_scores(cli):
    result = cli.run_json("train --data photos --model resnet8 --epochs 1 -o net.hwrc")
    paths = {"float": "net.onnx", "integer": "net.int8.onnx"}
    assert (result["float_path"], result["path"]) == tuple(paths.values())
    for name, path in paths.items():
        assert cli.run_json(f"eval {path} --data photos")["accuracy"] == result[name]["accuracy"]
        assert cli.run_json(f"inspect {path}")["scores"][name] == result[name]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--data missing", "missing"),
        ("--data photos --model esn", "holds images"),
        ("--data photos --leak 0.5", "no setting leak"),
        ("--data photos --epochs 0", "epochs must be"),
        ("--data photos --units 2000", "at most 1024 for vir-grid"),
        ("--data photos --model vir --units 4096 --depth 5", "recurrent weights"),
        ("--data photos --model vir --patch 1 --image-size 80 80", "6,400 tokens"),
        ("--data wave.csv --target y --horizon 1 --device no-such-device", "unknown device"),
        ("--data photos --device mps", "unknown device"),
        ("--data wave.csv --target y --horizon 1 --device mps", "unknown device"),
    ],
)
def test_train_rejects_invalid_options(cli, options, message):
    assert message in cli.expect_error(f"train {options}")


@pytest.mark.parametrize("output", ["wave.csv", "photos", "wave.csv/model.hwrc", "model.onnx"])
def test_train_rejects_invalid_output_path_before_reading_data(cli, monkeypatch, output):
    monkeypatch.delattr("hwrc.data.load_dataset")
    assert output in cli.expect_error(TRAIN_FORECAST, "-o", output)


def test_train_and_eval_score_held_out_recordings_identically(cli):
    Path("logs").mkdir()
    for seed in range(6):
        x = np.random.default_rng(seed).normal(5, 1, 300)
        table = np.column_stack([x, np.roll(x, 1) + 0.1])
        np.savetxt(f"logs/{seed}.csv", table, delimiter=",", header="x,y", comments="")
    result = cli.run_json("train --data logs --target y --units 16 --no-tune")
    repeated = cli.run_json("eval --data logs")
    assert (repeated["nrmse"], repeated["scored"]) == (result["integer"]["nrmse"], 270)


def test_eval_rejects_onnx_readout_of_physical_model(cli):
    cli.run("train --data wave.csv --target y --horizon 1 --model crossbar --units 4 -o m.hwrc")
    assert "digital readout alone" in cli.run("export m.hwrc --kit raspberry-pi -o pi").stderr
    assert "score the .hwrc file" in cli.expect_error("eval pi/model.onnx --data wave.csv")
