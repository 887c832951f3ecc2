import json
import shutil
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from hwrc.errors import LimitError
from hwrc.footprint.boards import BOARDS, FirmwareCost, evaluate_fit
from hwrc.footprint.measurement import firmware
from hwrc.inference import PhysicalModel
from hwrc.program import (
    Builder,
    Dense,
    Latest,
    MatMul,
    ModelFile,
    Output,
    Range,
    Rescale,
    Scan,
    SeriesInput,
    SlidingPool,
)
from hwrc.studies.budget import Budget
from hwrc.targets.c.cores import CORES, McuCore
from tests.cli.models import build_leaky_integrator
from tests.footprint.helpers import run_profile_command, run_short_profile
from tests.toolchain import require_tool

pytestmark = pytest.mark.usefixtures("stub_memory_measurement")


def evaluate_boards(flash_bytes=1000, ram_bytes=1000, instructions=100, sample_rate=None):
    """Return each board's `BoardFit` by name, for the same firmware cost on every core."""
    costs = dict.fromkeys(CORES, FirmwareCost(flash_bytes, ram_bytes, instructions))
    return {fit.board: fit for fit in evaluate_fit(costs, sample_rate).by_board}


@pytest.fixture
def stub_emulation(monkeypatch):
    """Report 5,000 instructions per step on the M0 and M0+, and 1,000 on the other cores."""

    def measure_firmware(file, raw, core):
        instructions = raw.shape[1] * (5000 if core.startswith("cortex-m0") else 1000)
        return SimpleNamespace(flash_bytes=9000, ram_bytes=2000, instructions=instructions)

    monkeypatch.setattr(McuCore, "is_available", True)
    monkeypatch.setattr(shutil, "which", lambda tool: tool.startswith(("arm-", "qemu-")))
    monkeypatch.setattr(firmware, "measure", measure_firmware)


@pytest.mark.parametrize(
    ("board", "flash_bytes", "ram_bytes"),
    [
        ("Nucleo-L031K6", 32_768, 6_656),
        ("Arduino Uno R4", 245_760, 23_296),
        ("Arduino Nano 33 BLE", 983_040, 260_608),
        ("Teensy 4.1", 8_126_464, 491_520),
    ],
)
def test_board_limits_are_usable_sizes_of_linker_script(board, flash_bytes, ram_bytes):
    assert evaluate_boards(flash_bytes, ram_bytes)[board].status == "fits"
    assert evaluate_boards(flash_bytes + 1, ram_bytes)[board].status == "exceeds flash"
    assert evaluate_boards(flash_bytes, ram_bytes + 1)[board].status == "exceeds RAM"


def test_only_teensy_sustains_200_million_instructions_per_second():
    fits = evaluate_boards(instructions=25_000, sample_rate=8000)
    assert [name for name, fit in fits.items() if fit.status != "too slow"] == ["Teensy 4.1"]
    assert fits["Nucleo-L031K6"].load == pytest.approx(11.25)
    assert fits["Teensy 4.1"].load == pytest.approx(0.6)


def test_unknown_sample_rate_gives_max_rate_and_no_load():
    fit = evaluate_boards(instructions=10_000)["Nucleo-F401RE"]
    assert (fit.status, fit.load) == ("fits", None)
    assert fit.max_sample_rate == pytest.approx(4666.67)


@pytest.mark.usefixtures("stub_emulation")
def test_profile_uses_recorded_rate_unless_sample_rate_option_overrides_it():
    replace(build_leaky_integrator(), settings={"data": {"name": "log", "step_rate": 10_000}}).save(
        "fast.hwrc"
    )
    fit = json.loads(run_profile_command("fast.hwrc --json"))["models"][0]["fit"]
    assert (fit["sample_rate"], fit["instructions_per_second"]) == (10_000, 10_000_000)
    # The 48 MHz M0 is too slow, whereas the 48 MHz M4 fits.
    assert [board["load"] for board in fit["by_board"][1:3]] == pytest.approx([1.875, 0.375])
    assert fit["boards"] == [board.name for board in BOARDS[2:]]
    fit = json.loads(run_profile_command("fast.hwrc --sample-rate 50 --json"))["models"][0]["fit"]
    assert (fit["sample_rate"], len(fit["boards"])) == (50, len(BOARDS))


@pytest.mark.usefixtures("stub_emulation")
@pytest.mark.parametrize(
    ("option", "expected_row", "expected_note"),
    [
        ("", "Nucleo-L031K6 Cortex-M0+ fits 27% 30% 3.56k", "Pass --sample-rate"),
        (
            "--sample-rate 8000",
            "Nucleo-L031K6 Cortex-M0+ too slow 27% 30% 225% 3.56k",
            "1.8 cycles",
        ),
    ],
)
def test_board_table_shows_load_and_max_rate(option, expected_row, expected_note):
    output = " ".join(run_profile_command(f"series.hwrc {option}").split())
    assert expected_row in output
    assert expected_note in output


@pytest.mark.usefixtures("stub_emulation")
def test_cost_per_step_is_divided_among_samples_of_simulated_front_end(monkeypatch):
    predictor = Mock(PhysicalModel, front_end=SimpleNamespace(period=40))
    monkeypatch.setattr(firmware, "create_model", lambda _: predictor)
    fit = run_short_profile("series.hwrc").models[0].fit
    assert {board.instructions_per_sample for board in fit.by_board} == {125, 25}


def build_windowed_model(hop):
    """Return a model that multiplies the sums of 2 channels by a 3 × 2 matrix once per `hop`."""
    builder = Builder(SeriesInput(np.zeros(2), np.zeros(2, int), Range.signed(8)))
    sums = builder.add(
        Rescale(7, Range.signed(8)), builder.add(SlidingPool("sum", 2 * hop, hop), 0)
    )
    builder.add(Latest(), builder.add(MatMul(Dense(np.full((3, 2), 7)), trained=True), sums))
    return ModelFile(builder.finish(Output(np.ones(3), np.zeros(3))))


@pytest.mark.usefixtures("stub_emulation")
@pytest.mark.parametrize("hop", [64, 250])
def test_windowed_model_is_measured_on_complete_hops(hop, monkeypatch):
    def measure_firmware(file, raw, core):
        instructions = raw.shape[1] // hop * 8000
        return SimpleNamespace(flash_bytes=9000, ram_bytes=2000, instructions=instructions)

    monkeypatch.setattr(firmware, "measure", measure_firmware)
    monkeypatch.setattr("hwrc.studies.budget.measure", measure_firmware)
    build_windowed_model(hop).save("windowed.hwrc")
    fit = run_short_profile("windowed.hwrc", sample_rate=2 * hop).models[0].fit
    assert fit.instructions_per_second == pytest.approx(16_000)
    costs = Budget(latency_ms=1).measure_costs(build_windowed_model(hop), np.zeros((1100, 2)))
    assert (costs["macs"], costs["latency_ms"]) == (6, pytest.approx(0.225))


@pytest.mark.usefixtures("stub_emulation")
def test_failed_firmware_build_recommends_no_board(monkeypatch):
    def raise_limit_error(*_):
        raise LimitError("region FLASH overflowed")

    monkeypatch.setattr(firmware, "measure", raise_limit_error)
    report = run_short_profile("series.hwrc")
    assert report.models[0].fit.boards == ()
    assert {failure["target"] for failure in report.skipped} == {board.core for board in BOARDS}


def test_missing_cross_compiler_recommends_no_board(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    fit = run_short_profile("series.hwrc", sample_rate=1).models[0].fit
    assert (fit.basis, fit.boards) == ("estimated", ())
    assert {board.status for board in fit.by_board} == {"speed unknown"}
    output = " ".join(run_profile_command("series.hwrc").split())
    assert "speed was not checked: run `apt install gcc-arm-none-eabi qemu-system-arm`" in output


@pytest.mark.usefixtures("disable_emulation")
def test_profile_and_search_use_same_memory_estimate():
    fit = run_short_profile("series.hwrc").models[0].fit
    costs = Budget(ram_bytes=4000).measure_costs(build_leaky_integrator(), np.zeros((10, 2)))
    assert (costs["flash_bytes"], costs["ram_bytes"]) == (fit.flash_bytes, fit.ram_bytes)


@pytest.mark.toolchain
def test_dense_reservoir_at_audio_rate_is_too_slow_for_cortex_m0():
    for tool, package in CORES["cortex-m4"].required_tools.items():
        require_tool(tool, package)
    int8, units = Range.signed(8), 64
    builder = Builder(SeriesInput(np.zeros(units), np.zeros(units, int), int8))
    weights = np.random.default_rng(0).integers(-127, 128, (units, units))
    builder.add(Scan(Dense(weights), 10, int8), 0)
    ModelFile(builder.finish(Output(np.ones(units), np.zeros(units)))).save("dense.hwrc")
    report = run_short_profile("dense.hwrc", sample_rate=8000)
    fits = {fit.board: fit for fit in report.models[0].fit.by_board}
    m0, m4 = (fits[name].instructions_per_sample for name in ("Nucleo-F030R8", "Arduino Uno R4"))
    assert report.skipped == []
    assert m0 > 2 * m4 > units**2
    assert (fits["Nucleo-L031K6"].status, fits["Teensy 4.1"].status) == ("too slow", "fits")
