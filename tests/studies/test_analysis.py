import numpy as np
import pytest
from PIL import Image

import hwrc
from hwrc.data import Samples
from hwrc.inference import create_model
from hwrc.models.registry import get_model_spec
from hwrc.reservoirs.dynamics import Dynamics
from hwrc.settings.images import ImageSettings
from hwrc.studies.analysis import analyze_model, measure


def test_recording_is_analyzed_trained_on_and_exported_to_c(cli):
    u = np.random.default_rng(0).uniform(0, 1, 1500)
    table = [np.arange(1500) / 5, u, np.full(1500, np.nan), np.roll(u, 1), 1e-6 * np.roll(u, 2)]
    np.savetxt("$a^$.txt", np.transpose(table), header="Time[s] in[V] a[A] b[V] c[A]", comments="")
    analysis = cli.run_json("analyze --data $a^$.txt --drive in[V] -o plot.png")
    assert analysis["columns"] == ["b[V]", "c[A]"]
    assert analysis["reservoirs"]["recorded"]["memory_capacity"] == pytest.approx(2, abs=0.01)
    assert Image.open("plot.png").format == "PNG"
    training = cli.run_json(
        "train --model readout --data $a^$.txt --target in[V] --recall 2 -o r.hwrc"
    )
    assert training["integer"]["nrmse"] < 1e-3
    assert cli.run_json("eval r.hwrc --data $a^$.txt")["nrmse"] == training["integer"]["nrmse"]
    assert "r.c" in cli.run_json("export r.hwrc --c -o r.c")["paths"]


def test_delay_model_runs_exports_its_readout_and_is_analyzed(cli):
    training = cli.run_json(
        "train --data task.csv --target y --model delay --units 30 --adc-bits 8 -o d.hwrc"
    )
    assert cli.run_json("eval d.hwrc --data task.csv")["nrmse"] == training["integer"]["nrmse"]
    assert len(cli.run_json("run d.hwrc task.csv")["rows"]) == 800
    assert "readout" in cli.run("export d.hwrc --onnx -o d.onnx").stderr
    assert hwrc.load("d.onnx").input.channels == 30
    assert cli.run_json("verify d.hwrc d.onnx --data task.csv")["equal"]
    results = cli.run_json("analyze d.hwrc --steps 1000 --degree 2 --data task.csv")["reservoirs"]
    assert results["ideal"]["memory_capacity"] > results["device"]["memory_capacity"] > 1


def test_analyze_prints_every_measure_of_fixed_point_reservoir(cli):
    cli.run("train --data task.csv --target y --units 12 --no-tune -o m.hwrc")
    output = cli.run("analyze m.hwrc --steps 600 --degree 2").stdout
    for label in ("Memory capacity", "Small-worldness", "saturated", "16 initial states"):
        assert label in output


@pytest.mark.parametrize(
    "options", [{"model": "vir", "readout": "ridge"}, {"model": "vir-grid", "epochs": 1}]
)
def test_image_model_reservoir_is_stable_and_has_memory(options):
    images = np.random.default_rng(0).integers(0, 256, (16, 8, 8, 1), np.uint8)
    samples = Samples(images, np.arange(16) % 2, ("a", "b"))
    settings = ImageSettings(units=16, **options)
    model = create_model(get_model_spec(settings.model).fit_model(samples, settings).file)
    result = analyze_model(model, steps=600, degree=1)
    assert (result["graph"]["clustering"] > 0.95) == (model.name == "vir")
    assert result["reservoirs"]["fixed"]["lyapunov_exponent"] < 0
    assert result["reservoirs"]["fixed"]["memory_capacity"] > 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("analyze --data task.csv --drive v", "'v'"),
        ("analyze --data task.csv --drive u -o plot.doc", "must end in .png"),
        (
            "train --data task.csv --target y --model delay --levels 4",
            "delay has no setting levels",
        ),
        ("train --data task.csv --target y --recall 5000", "--recall"),
    ],
)
def test_invalid_device_or_recording_option_is_rejected(cli, command, message):
    result = cli.invoke(command)
    assert result.exit_code == 1
    assert message in result.stderr


def test_measure_accepts_dynamics_that_cannot_take_zero_steps():
    class LeakyUnit(Dynamics):
        channels = 1

        def advance(self, inputs, state=None):
            x, rows = state["x"] if state else np.zeros((len(inputs), 1)), []
            for u in inputs.swapaxes(0, 1):
                rows.append(x := 0.5 * x + u)
            return np.stack(rows, 1), {"x": x}

        def get_connections(self):
            return np.ones((1, 1))

    assert measure(LeakyUnit(), 600)["lyapunov_exponent"] == pytest.approx(np.log(0.5), abs=1e-4)
