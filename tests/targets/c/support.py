"""Programs that exercise the C kernels' fast paths, and helpers that compile and check them."""

import subprocess

import numpy as np

from hwrc.program import (
    Add,
    Concat,
    Cosine,
    Dense,
    Frames,
    MatMul,
    ModelFile,
    Patches,
    Pool,
    Range,
    Rescale,
    Ring,
    Scan,
)
from hwrc.settings.presets import GridStage
from hwrc.targets.c import cortex_m, export_c, run_exported
from hwrc.targets.c.cores import CORES
from hwrc.targets.c.toolchains import ARM64, Toolchain
from tests.conformance.builder import CaseBuilder, create_random_weight
from tests.toolchain import require_tool

INT8, UINT8 = Range.signed(8), Range.unsigned(8)
STRICT_FLAGS = ("-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-DHWRC_SELF_TEST")
SANITIZER_FLAGS = ("-fsanitize=undefined", "-fno-sanitize-recover=all")


def get_gcc_toolchain(*flags):
    require_tool("gcc", "gcc")
    return Toolchain(("gcc", *STRICT_FLAGS, *flags))


def get_arm64_toolchain(*flags):
    require_tool("aarch64-linux-gnu-gcc", ARM64.package)
    require_tool("qemu-aarch64", "qemu-user")
    return ARM64.add_flags(*STRICT_FLAGS, *flags)


def require_cortex_m_tools():
    for tool, package in CORES["cortex-m4"].required_tools.items():
        require_tool(tool, package)


def assert_exact_on_host(case, directory, toolchain):
    export_c(ModelFile(case.program), directory / "model.c")
    actual = run_exported(directory / "model.c", case.program, case.raw, toolchain)
    np.testing.assert_array_equal(actual, case.expected, strict=True)


def assert_exact_on_cortex_m(case, *flags, core="cortex-m4"):
    require_cortex_m_tools()
    firmware = cortex_m.measure(
        ModelFile(case.program), case.raw, CORES[core].add_flags(*STRICT_FLAGS, *flags)
    )
    np.testing.assert_array_equal(firmware.integers, case.expected, strict=True)


def run_main(directory, body, *headers, compiler="gcc", flags=()):
    """Link a `main` containing `body` with each export in `directory`, and return its output."""
    require_tool(compiler, compiler)
    sources = [path.name for path in directory.glob("*.c")]
    includes = "".join(f'#include "{name}"\n' for name in ("stdio.h", "math.h", *headers))
    main = "main.cpp" if compiler == "g++" else "main.c"
    (directory / main).write_text(f"{includes}int main(void) {{ {body} return 0; }}\n")
    subprocess.run(
        ["gcc", "-std=c99", *STRICT_FLAGS, *flags, "-c", *sources], cwd=directory, check=True
    )
    objects = [name[:-1] + "o" for name in sources]
    subprocess.run(
        [compiler, *STRICT_FLAGS, *flags, main, *objects, "-o", "main"], cwd=directory, check=True
    )
    return subprocess.check_output([directory / "main"]).decode()


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def build_byte_products_case():
    """Multiply int8 and uint8 by weights of each width, with partial row vectors and tiles."""
    rng = np.random.default_rng(0)
    builder = CaseBuilder.for_images(rng, 3, 3, 44)
    builder.raw[0] = 0
    shifted = builder.add(MatMul(Ring.from_diagonal(np.ones(44, int)), np.full(44, -128)), 0)
    signed, sums = builder.add(Rescale(0, INT8), shifted), []
    for x in (0, signed):
        for (low, high), rows in {(-128, 127): 35, (-64, 64): 17, (-8, 7): 19, (-2, 1): 33}.items():
            weights = rng.integers(low, high + 1, (rows, 44))
            weights[0], weights[-1] = low, high
            sums.append(builder.add(MatMul(Dense(weights)), x))
        sums.append(builder.add(MatMul(create_random_weight(rng, "dense", 3, 44)), x))
    builder.add(Concat(), *sums)
    return builder.build_case("byte-products")


def build_filter_banks_case():
    """Combine cosine and sine pairs, short dense rows and Hadamard transforms at two periods."""
    rng = np.random.default_rng(1)
    builder = CaseBuilder.for_series(rng, 1, 16, steps=90)
    pools = []
    for length, hop, size, rows in ((27, 9, 256, 128), (16, 6, 64, 8)):
        wave = np.rint(127 * np.cos(2 * np.pi * np.arange(size) / size)).astype(int)
        steps, phases = rng.integers(size, size=(2, 5)).repeat(2, axis=1)
        bank = Cosine(wave, steps, (phases + np.tile([0, size // 4], 5)) % size, length)
        builder.add(Frames(length, hop), 0)
        builder.append_op(MatMul(bank)).add_rescale(UINT8 if size == 64 else INT8)
        builder.add_matmul(104).add_rescale(INT8)
        builder.add_scan("ring", table_bits=8, leaky=True, guard_bits=4)
        pools.append(builder.add_matmul(rows, "hadamard", 3).append_op(Pool("mean")).last_value)
    builder.add(Concat(), *pools)
    return builder.build_case("filter-banks")


def build_grid_case(stages, side):
    """Build the layers of `vir-grid`, with 4-bit weights in all but the first layer."""
    rng = np.random.default_rng(2)
    builder = CaseBuilder.for_images(rng, side, side, 3, batch=2)

    def add_layer(rows, limits, max_weight=7):
        return builder.add_matmul(rows, max_weight=max_weight).add_rescale(limits, per_channel=True)

    def add_residual(skip):
        builder.add(Add((1, 0)), skip, builder.last_value)
        return builder.add_rescale(INT8).last_value

    for stage in stages:
        width, is_first = stage.width, stage is stages[0]
        merge = Patches(3, 2, (1, 1)) if stage.overlap else Patches(2, 2)
        builder.append_op(Patches(4, 2, (1, 1)) if is_first else merge)
        skip = add_layer(width, UINT8, 64 if is_first else 7).last_value
        if not stage.blocks:
            continue
        gains = Ring.from_diagonal(rng.integers(1, 64, width))
        builder.append_op(MatMul(gains, rng.integers(-999, 999, width)))
        builder.add_rescale(INT8, per_channel=True)
        ring = Ring((0, 1), np.stack([np.full(width, 2), rng.choice([-1, 1], width)]))
        builder.append_op(Scan(ring, 2, INT8, 2, directions=("down", "up", "right", "left")))
        add_layer(width, INT8)
        skip = add_residual(skip)
        add_layer(stage.hidden, UINT8)
        add_layer(width, INT8)
        add_residual(skip)
    return builder.append_op(Pool("mean")).add_matmul(10).build_case("grid", labelled=True)


FAST_PATH_CASES = [
    build_byte_products_case(),
    build_filter_banks_case(),
    build_grid_case((GridStage(16, 32), GridStage(20, 40, overlap=True)), 10),
]
