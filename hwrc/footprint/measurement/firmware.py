"""The cost of a model's firmware on the core of each board."""

from concurrent.futures import ThreadPoolExecutor

from hwrc.errors import UnsupportedModelError
from hwrc.footprint.boards import BOARDS, FirmwareCost
from hwrc.footprint.measurement.benchmark_model import BenchmarkModel, generate_input
from hwrc.footprint.results import ModelProfile, ProfileReport
from hwrc.inference import PhysicalModel, create_model
from hwrc.program import ModelFile, Program, SeriesInput
from hwrc.program.cost import get_default_steps
from hwrc.targets.c.adaptation_runner import measure_update
from hwrc.targets.c.cores import CORES
from hwrc.targets.c.cortex_m import measure
from hwrc.targets.c.estimate import estimate_memory
from hwrc.targets.inputs import get_step_count

_MAX_EMULATED_UPDATES = 100
"""Bounds the emulation time of a model that updates its reservoir at an audio sample rate."""


def measure_board_cores(
    file: ModelFile, model: ModelProfile, report: ProfileReport
) -> dict[str, FirmwareCost]:
    """Emulate the firmware of `file` on the core of each board, and return the costs by core.

    A core whose toolchain is missing, or whose build fails, gets the memory estimate and no
    instruction count. A failure is recorded in `report` under `model`.
    """
    estimate = estimate_memory(file.program)
    costs = {board.core: FirmwareCost(estimate.flash_bytes, estimate.ram_bytes) for board in BOARDS}
    steps = _get_emulated_steps(file.program)
    raw = generate_input(file.program.input, steps)
    # A simulated front end runs before the program, and can emit one step per several samples.
    predictor = create_model(file)
    samples_per_step = predictor.front_end.period if isinstance(predictor, PhysicalModel) else 1
    with ThreadPoolExecutor() as executor:
        futures = {
            core: executor.submit(measure, file, raw, core)
            for core in costs
            if CORES[core].is_available
        }
    for core, future in futures.items():
        with report.record_failure(model, core):
            firmware = future.result()
            instructions_per_sample = firmware.instructions / (steps * samples_per_step)
            costs[core] = FirmwareCost(
                firmware.flash_bytes, firmware.ram_bytes, instructions_per_sample
            )
    return costs


def _get_emulated_steps(program: Program) -> int:
    """Return a series length that amortizes the front end's frames, or 1 for an image.

    It ignores `--steps`: a series of a few frames would understate the cost per step.
    """
    if not isinstance(program.input, SeriesInput):
        return 1
    steps = min(
        get_default_steps(program.input, program.max_steps),
        get_step_count(program, _MAX_EMULATED_UPDATES),
    )
    # A windowed model runs its readout and head once per hop, so an incomplete hop is cheaper.
    return -(-steps // program.window.hop) * program.window.hop if program.window else steps


def measure_adaptation(model: BenchmarkModel, target: str, report: ProfileReport) -> None:
    """Add the cost of `hwrc export --c --adapt` on `target` to the model's latest result."""
    with report.record_failure(model.profile, target, "adaptation"):
        if not (model.file and model.file.program.adaptation):
            raise UnsupportedModelError("the model has no adaptation rule; train it again")
        window = model.file.program.window
        raw = generate_input(model.file.program.input, window.length) if window else model.inputs[0]
        cost, result = measure_update(model.file, raw, target), model.profile.runs[-1]
        result.update_instructions, result.learned_state_bytes = (
            cost.instructions,
            cost.learned_state_bytes,
        )
        result.adaptive_flash_bytes, result.adaptive_ram_bytes = cost.flash_bytes, cost.ram_bytes
