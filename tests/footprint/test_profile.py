import hashlib
import json
import shutil
from pathlib import Path

import pytest

from hwrc.errors import DataError, SettingsError
from hwrc.footprint.profile import compute_speedups
from hwrc.footprint.reporting.tables import build_summary_tables
from hwrc.footprint.results import ModelProfile, ProfileReport, TargetResult
from hwrc.inference import Model
from hwrc.jobs.train import train_and_save
from hwrc.program.cost import ProgramCost
from hwrc.targets.base import Platform, PlatformCost
from hwrc.targets.verilog.target import VerilogTarget
from tests.cli.models import build_brightness_classifier, build_leaky_integrator
from tests.footprint.helpers import run_profile_command, run_short_profile, save_matmul_graph
from tests.toolchain import require_module, require_tool


@pytest.mark.usefixtures("disable_emulation")
def test_json_output_has_documented_keys():
    report = json.loads(run_profile_command("image.hwrc --against resnet8 --json"))
    model, baseline = report["models"]
    keys = "name", "trainable_parameters", "fixed_parameters", "weight_bytes", "macs"
    assert [model[key] for key in keys] == ["brightness", 32, 0, 8, 32]
    assert (model["accuracy"], model["data"]) == (0.75, "toy")
    assert "accuracy" not in baseline
    assert [run["precision"] for run in baseline["runs"]] == ["float32", "int8"]
    (run,) = model["runs"]
    assert (run["target"], run["precision"], run["threads"]) == ("onnxruntime-cpu", "int8", 1)
    assert {"latency_ms", "latency_p99_ms", "repeats", "throughput", "speedup"} <= run.keys()
    assert run["load_ms"] > 0
    assert run["ram_bytes"] < run["process_bytes"]
    assert report["reference"] == "resnet8"


def test_speedup_is_relative_to_fastest_comparable_baseline_result():
    def build_profile(kind, *latencies, input_shape=(8, 8, 1)):
        runs = [
            TargetResult(target, precision, threads=threads, latency_ms=latency_ms)
            for target, precision, threads, latency_ms in latencies
        ]
        return ModelProfile(kind, kind, None, input_shape, "int8", {}, ProgramCost(()), runs=runs)

    model = build_profile(
        "vir", ("a", "int8", 1, 2), ("b", "int8", 1, 2), ("a", "float32", 1, 2), ("a", "int8", 2, 2)
    )
    other_shape = build_profile("vir", ("a", "int8", 1, 2), input_shape=(4, 4, 1))
    reference = build_profile(
        "vit-1",
        *(("a", "int8", 1, 6), ("a", "float32", 1, 20)),
        *(("b", "int8", 1, 30), ("b", "float32", 1, 10)),
    )
    second_baseline = build_profile("resnet8", ("a", "int8", 1, 1))
    report = ProfileReport({}, [model, other_shape, reference, second_baseline])
    compute_speedups(report)
    assert report.reference == "vit-1"
    assert [run.speedup for run in model.runs] == [3, 5, 10, None]
    assert other_shape.runs[0].speedup is None
    assert second_baseline.runs[0].speedup == 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"against": ("vit-2",)}, "unknown baseline 'vit-2'"),
        ({"sample_rate": 0}, "sample rate must be above 0"),
        ({"sample_rate": float("nan")}, "sample rate .* got nan"),
        ({"training_batch": 1}, "training batch size must be from 2"),
    ],
)
def test_profile_rejects_invalid_settings(settings, message):
    with pytest.raises(SettingsError, match=message):
        run_short_profile("image.hwrc", **settings)


@pytest.mark.usefixtures("stub_memory_measurement", "disable_emulation")
class TestTimingOnly:
    def test_onnx_export_has_counts_and_score_of_its_model_file(self):
        Model(build_brightness_classifier()).export("image.onnx")
        Model(build_leaky_integrator()).export("series.onnx", streaming=True)
        paths = "image.hwrc", "image.onnx", "series.hwrc", "series.onnx"
        image, image_onnx, series, series_onnx = run_short_profile(*paths, threads=(1, 2)).models
        assert [image.name, image_onnx.name] == ["image.hwrc", "image.onnx"]
        assert (image.totals, image.score) == (image_onnx.totals, image_onnx.score)
        assert series.totals == series_onnx.totals
        configurations = [(run.threads, list(run.throughput)) for run in series_onnx.runs]
        assert configurations == [(1, [1, 8]), (2, [1, 8])]

    def test_third_party_onnx_file_is_counted_and_timed(self):
        save_matmul_graph("other.onnx", 16)
        report = run_short_profile("other.onnx")
        (model,) = report.models
        assert (model.name, model.precision, model.score) == ("other", "float32", {})
        assert (model.totals["macs"], model.totals["weight_bytes"]) == (256, 1024)
        assert model.totals["activation_bytes"] == 2 * 16 * 4
        assert list(model.runs[0].throughput) == [1]
        assert report.skipped[0]["reason"].startswith("batch 8")
        assert model.fit is None

    def test_provider_that_falls_back_to_cpu_is_skipped(self, monkeypatch):
        import onnxruntime

        if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
            pytest.skip("requires an onnxruntime without CUDA")
        providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
        report = run_short_profile("image.hwrc")
        assert [run.target for run in report.models[0].runs] == ["onnxruntime-cpu"]
        (failure,) = report.skipped
        assert failure["target"] == "onnxruntime-cuda"
        assert "fell back to the CPU for 100%" in failure["reason"]

    def test_unavailable_target_is_listed_with_install_hint(self, monkeypatch):
        monkeypatch.setattr(shutil, "which", lambda _: None)
        report = run_short_profile("image.hwrc", targets=("cortex-m4",))
        assert report.models[0].runs == []
        assert "apt install gcc-arm-none-eabi" in report.absent["cortex-m4"]

    def test_platform_added_to_target_is_measured_with_its_options(self, monkeypatch):
        def measure_cost(self, file, platform, raw, shape):
            return PlatformCost("estimated", f"{platform}, {shape}", luts=raw.size)

        monkeypatch.setattr(VerilogTarget, "platforms", (Platform("new-fpga"),))
        monkeypatch.setattr(VerilogTarget, "measure_cost", measure_cost)
        report = run_short_profile("image.hwrc", targets=("new-fpga",), shape="unrolled")
        (run,) = report.models[0].runs
        assert (run.basis, run.device, run.luts) == ("estimated", "new-fpga, unrolled", 16)

    def test_device_result_is_matched_to_model_by_sha256(self):
        Model(build_brightness_classifier()).export("copied.onnx")
        result = {"device": "Pi", "target": "onnxruntime-cpu", "latency_ms": 2.5}
        result["sha256"] = hashlib.sha256(Path("copied.onnx").read_bytes()).hexdigest()
        path = Path("pi.json")
        path.write_text(json.dumps(result))
        series, image = run_short_profile("series.hwrc", "image.hwrc", results=(path,)).models
        assert (image.runs[0].device, image.runs[0].latency_ms) == ("Pi", 2.5)
        assert [run.device for run in series.runs] == [None]
        with pytest.raises(DataError, match="none of these models"):
            run_short_profile("series.hwrc", results=(path,))
        for text, message in [
            ("{", "invalid JSON"),
            ("[1]", "must be a JSON object"),
            (json.dumps({**result, "latency_ms": "fast"}), "'latency_ms' must be .* got 'fast'"),
        ]:
            path.write_text(text)
            with pytest.raises(DataError, match=rf"pi\.json: .*{message}"):
                run_short_profile("image.hwrc", results=(path,))


@pytest.mark.toolchain
@pytest.mark.usefixtures("disable_emulation")
def test_image_models_and_vit_run_on_torch_onnxruntime_and_openvino():
    require_module("openvino", "openvino")
    paths = [Path(f"{model}.hwrc") for model in ("vir", "vir-grid")]
    for path in paths:
        settings = {"units": 32, "epochs": 1, "quantized_epochs": 0}
        train_and_save("digits", output=path, model=path.stem, **settings)
    targets = "torch-cpu", "onnxruntime-cpu", "openvino"
    report = run_short_profile(*paths, against=("vit-1",), targets=targets, training_batch=4)
    assert report.skipped == []
    for model in report.models:
        assert {run.target for run in model.runs if run.speedup and run.load_ms} == set(targets)
        assert model.runs[0].training_step_ms > 0
    _, grid_bytes, vit_bytes = (model.runs[0].training_bytes for model in report.models)
    assert vit_bytes > grid_bytes
    assert vit_bytes > 16 * 3_400_000  # Each float32 weight has a gradient and two moments.


@pytest.mark.toolchain
def test_platform_results_state_their_basis():
    for tool in ("arm-none-eabi-gcc", "qemu-system-arm", "yosys", "nextpnr-ice40", "cc"):
        require_tool(tool, tool)
    require_module("amaranth", "amaranth")
    targets = "simulator", "host-c", "cortex-m4", "ice40"
    (model,) = run_short_profile("series.hwrc", targets=targets).models
    simulator, host_c, m4, ice40 = model.runs
    assert [run.basis for run in model.runs] == ["measured", "measured", "emulated", "estimated"]
    assert min(simulator.latency_ms, host_c.latency_ms, ice40.luts, ice40.fmax_mhz) > 0
    assert m4.instructions > model.totals["additions"]
    assert (model.fit.basis, model.fit.flash_bytes) == ("emulated", m4.flash_bytes)


@pytest.mark.toolchain
@pytest.mark.usefixtures("stub_memory_measurement", "disable_emulation")
def test_adapt_option_measures_update_of_models_with_adaptation_rule():
    for tool in ("arm-none-eabi-gcc", "qemu-system-arm"):
        require_tool(tool, tool)
    train_and_save("narma10", output=Path("adaptive.hwrc"), units=8, tune=False)
    report = run_short_profile("adaptive.hwrc", "series.hwrc", targets=("cortex-m4",), adapt=True)
    (adaptive,), (fixed,) = (model.runs for model in report.models)
    assert adaptive.update_instructions > 0
    assert adaptive.adaptive_flash_bytes > adaptive.flash_bytes
    assert adaptive.adaptive_ram_bytes >= adaptive.learned_state_bytes > 0
    assert fixed.update_instructions is None
    assert [failure["reason"][:26] for failure in report.skipped] == ["adaptation: the model has "]
    assert "cortex-m4: with adaptation (emulated)" in [
        table.title for table in build_summary_tables(report)
    ]
