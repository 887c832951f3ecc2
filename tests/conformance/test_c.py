"""The exported C matches the reference, and compiles without warnings."""

import platform
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given, settings

from hwrc.targets.c.cores import CORES
from hwrc.targets.c.toolchains import Toolchain
from tests.conformance.cases import CASES
from tests.conformance.strategies import random_cases
from tests.targets.c.support import (
    FAST_PATH_CASES,
    SANITIZER_FLAGS,
    STRICT_FLAGS,
    assert_exact_on_cortex_m,
    assert_exact_on_host,
    get_arm64_toolchain,
    get_gcc_toolchain,
)
from tests.toolchain import require_tool

for_each_case = pytest.mark.parametrize("case", CASES + FAST_PATH_CASES, ids=repr)
for_each_fast_path = pytest.mark.parametrize("case", FAST_PATH_CASES, ids=repr)
toolchain = pytest.mark.toolchain

X86_PATHS = {
    "portable": ("-DHWRC_PORTABLE",),
    "sse2": (),
    "ssse3": ("-mssse3",),
    "avx2": ("-mavx2",),
    "avx-vnni": ("-mavx2", "-mavxvnni"),
    "avx512": ("-mavx512bw",),
    "avx512-vnni": ("-mavx512bw", "-mavx512vnni"),
}


@for_each_case
def test_host_matches_reference_under_ubsan(case, tmp_path):
    assert_exact_on_host(case, tmp_path, get_gcc_toolchain(*SANITIZER_FLAGS))


@toolchain
@settings(max_examples=30)
@given(random_cases())
def test_optimized_random_programs_match_reference_under_ubsan(tmp_path_factory, case):
    assert_exact_on_host(
        case, tmp_path_factory.mktemp("c"), get_gcc_toolchain("-O2", *SANITIZER_FLAGS)
    )


@toolchain
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 processor")
@pytest.mark.parametrize("flags", X86_PATHS.values(), ids=X86_PATHS)
def test_each_x86_instruction_set_matches_reference(flags, tmp_path):
    compiler = get_gcc_toolchain("-O2", "-DHWRC_NO_DISPATCH", *flags)
    macros = subprocess.check_output(["gcc", "-march=native", "-dM", "-E", "-"], input=b"").decode()
    if any(f"__{flag[2:].upper()}__" not in macros for flag in flags if flag.startswith("-m")):
        pytest.skip("this processor lacks the instructions")
    assert_exact_on_host(FAST_PATH_CASES[0], tmp_path, compiler)


@toolchain
@pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for x86-64")
@pytest.mark.parametrize("processor", ["qemu64", "Nehalem", "Haswell"])
def test_run_time_dispatch_matches_reference_on_older_x86_processors(processor, tmp_path):
    require_tool("qemu-x86_64", "qemu-user")
    emulated = replace(get_gcc_toolchain("-O2"), emulator=("qemu-x86_64", "-cpu", processor))
    assert_exact_on_host(FAST_PATH_CASES[0], tmp_path, emulated)


@toolchain
@for_each_fast_path
def test_fast_paths_match_reference_under_address_sanitizer(case, tmp_path):
    assert_exact_on_host(case, tmp_path, get_gcc_toolchain("-fsanitize=address"))


@toolchain
@for_each_fast_path
def test_clang_build_matches_reference(case, tmp_path):
    require_tool("clang", "clang")
    assert_exact_on_host(case, tmp_path, Toolchain(("clang", "-O2", *STRICT_FLAGS)))


@toolchain
@for_each_case
def test_cortex_m4_matches_reference(case):
    assert_exact_on_cortex_m(case)


@toolchain
@settings(max_examples=15)
@given(random_cases())
def test_random_programs_match_reference_on_cortex_m4(case):
    assert_exact_on_cortex_m(case)


@toolchain
@for_each_fast_path
@pytest.mark.parametrize("level", ["-O0", "-Os", "-O3", "-Og -fno-omit-frame-pointer -ffixed-r9"])
def test_cortex_m4_matches_reference_at_other_optimization_levels(case, level):
    assert_exact_on_cortex_m(case, *level.split())


@toolchain
@for_each_fast_path
@pytest.mark.parametrize("core", [name for name in CORES if name != "cortex-m4"])
def test_other_cores_match_reference(case, core):
    assert_exact_on_cortex_m(case, core=core)


@toolchain
@for_each_case
def test_arm64_matches_reference(case, tmp_path):
    assert_exact_on_host(case, tmp_path, get_arm64_toolchain("-O2"))


@toolchain
@pytest.mark.parametrize(
    ("flag", "processor"),
    [
        ("-march=armv8-a", "cortex-a72"),
        ("-march=armv8-a", "cortex-a76"),
        ("-mcpu=cortex-a72+crypto", "cortex-a76"),
        ("-mcpu=cortex-a76", "cortex-a76"),
    ],
)
def test_arm64_matches_reference_with_and_without_dot_product_instructions(
    flag, processor, tmp_path
):
    emulated = replace(
        get_arm64_toolchain("-O2", flag), emulator=("qemu-aarch64", "-cpu", processor)
    )
    assert_exact_on_host(FAST_PATH_CASES[0], tmp_path, emulated)
