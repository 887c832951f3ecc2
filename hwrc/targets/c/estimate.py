"""Estimate the flash and RAM of a model's firmware without a compiler."""

from dataclasses import dataclass

from hwrc.program import Program, Range, SeriesInput
from hwrc.targets.c.lowering import lower_program

PCM_BLOCK_STEPS = 128

_BASE_CODE_BYTES = 5120
"""Start-up code, the public functions, and libgcc's float and division routines."""

_CODE_BYTES_PER_FUNCTION = 96
"""For each kernel and each layer function."""

_STACK_BYTES = 640


@dataclass(frozen=True)
class MemoryEstimate:
    """Estimates of the fields of `FirmwareMeasurement` with the same names, for any core."""

    flash_bytes: int
    ram_bytes: int
    stack_bytes: int


def has_pcm_input(program: Program) -> bool:
    """Return whether firmware passes blocks of 16-bit audio to `step_block`, without `quantize`."""
    port = program.input
    if not isinstance(port, SeriesInput) or not port.sample_rate or program.result.is_series:
        return False
    return port.range == Range.signed(16) and not port.offset.any() and set(port.exponent) == {15}


def count_input_bytes(program: Program) -> int:
    """Return the size of one raw input: an image, a block of PCM, or a float32 sample."""
    input_type = program.input.type
    if has_pcm_input(program):
        return PCM_BLOCK_STEPS * input_type.nbytes
    return input_type.size * (4 if input_type.is_series else 1)


def estimate_memory(program: Program) -> MemoryEstimate:
    """Return the exact size of the export's constants and state, plus code and stack allowances."""
    lowering = lower_program(program)
    source, is_series = lowering.source, program.input.type.is_series
    function_count = len(source.kernels) + len(source.functions)
    code_bytes = _BASE_CODE_BYTES + _CODE_BYTES_PER_FUNCTION * function_count
    constant_bytes = sum(values.nbytes for values in source.constants.values())
    # A series has a float offset and scale for each channel, and two quantized copies of a sample.
    scaling_bytes = 8 * lowering.input_buffer.size * is_series
    stack_bytes = _STACK_BYTES + 2 * lowering.input_buffer.nbytes * is_series
    port_bytes = count_input_bytes(program) + lowering.result_buffer.nbytes
    return MemoryEstimate(
        flash_bytes=code_bytes + constant_bytes + scaling_bytes,
        ram_bytes=lowering.state_bytes + port_bytes + stack_bytes,
        stack_bytes=stack_bytes,
    )
