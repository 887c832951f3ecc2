"""Measure C exports on emulated Cortex-M cores, and time one against a baseline in onnxruntime.

    python -m sims.edge_c --device micro.hwrc --device fsdd.hwrc \\
        --host cifar10.hwrc --baseline resnet8.int8.onnx

Each run is checked against the reference. Inputs are noise: no figure depends much on the data.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hwrc.footprint.measurement.timing import time_interleaved
from hwrc.program import ModelFile, Program
from hwrc.program.cost import count_program
from hwrc.targets.c import HostModel, cortex_m
from hwrc.targets.c.lowering import flatten_program
from hwrc.targets.c.toolchains import Toolchain, get_native_toolchain
from hwrc.targets.inputs import generate_raw_inputs
from hwrc.targets.onnx.runtimes import RUNTIMES
from sims.tables import print_table


def generate_noise(program: Program) -> np.ndarray:
    """Return one raw image, or one raw series of the default length: a second, for audio."""
    pattern = "uniform/4" if program.input.type.is_series else "integers"
    return generate_raw_inputs(program.input, [pattern], count_program(program).steps or 1)


def measure_firmware_rows(paths: list[Path]) -> Iterator[list[str]]:
    for path in paths:
        file = ModelFile.load(path)
        raw, (with_head, _) = generate_noise(file.program), flatten_program(file.program)
        counted_bytes = count_program(with_head).totals["weight_bytes"]
        for label, core in {"M4": "cortex-m4", "M0+": "cortex-m0plus"}.items():
            firmware = cortex_m.measure(file, raw, core)
            assert np.array_equal(firmware.integers, file.program.reference(raw))
            memory = firmware.flash_bytes, firmware.ram_bytes, firmware.stack_bytes
            sizes = *memory, firmware.weight_bytes, counted_bytes
            yield [path.stem, label, *(f"{figure:,}" for figure in (firmware.instructions, *sizes))]


def print_host_table(path: Path, baseline: Path, flags: list[str], seconds: float) -> None:
    file = ModelFile.load(path)
    raw = generate_noise(file.program)
    session = RUNTIMES["onnxruntime"](baseline, 1)
    feeds = {session.inputs[0]: raw}
    calls = {f"{baseline.name} in onnxruntime": lambda: session.run(feeds)}
    for toolchain in [
        get_native_toolchain(),
        *(Toolchain(("cc", *flag_text.split())) for flag_text in flags),
    ]:
        call = HostModel(file, toolchain).prepare(raw)
        assert np.array_equal(call(), file.program.reference(raw))
        calls[f"{path.stem} in C, `{' '.join(toolchain.compiler)}`"] = call
    medians = [np.median(times) for times in time_interleaved(list(calls.values()), seconds)]
    rows = (
        [name, f"{median * 1e6:.1f}", f"{medians[0] / median:.2f}×"]
        for name, median in zip(calls, medians, strict=True)
    )
    print_table(["One image, one thread", "Median, µs", "Speed-up"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", type=Path, action="append", help="a model for the Cortex-M")
    parser.add_argument("--host", type=Path, help="an image model to time on this machine")
    parser.add_argument("--baseline", type=Path, help="the ONNX file to time it against")
    parser.add_argument("--flags", action="append", default=[], help="other flags for cc to time")
    parser.add_argument("--seconds", type=float, default=2, help="time spent on each row")
    arguments = parser.parse_args()
    if bool(arguments.host) != bool(arguments.baseline) or not (arguments.host or arguments.device):
        parser.error("pass --device, or both --host and --baseline")
    if arguments.device:
        sizes = "Flash", "RAM", "Stack", "Constants in the ELF", "Counted"
        print_table(
            ["Model", "Core", "Instructions", *sizes], measure_firmware_rows(arguments.device), 2
        )
        print()
    if arguments.host:
        print_host_table(arguments.host, arguments.baseline, arguments.flags, arguments.seconds)


if __name__ == "__main__":
    main()
