"""The Cortex-M kit, built and run as its README describes."""

import subprocess

import pytest

from hwrc.program import ModelFile
from hwrc.targets.c import export_c
from hwrc.targets.kits import export_kit
from tests.targets.c.support import FAST_PATH_CASES, require_cortex_m_tools

pytestmark = pytest.mark.toolchain

SERIES, IMAGES = FAST_PATH_CASES[1:]


def run_make(directory, *arguments):
    require_cortex_m_tools()
    return subprocess.run(["make", *arguments], cwd=directory, capture_output=True, text=True)


@pytest.mark.parametrize("case", [SERIES, IMAGES], ids=repr)
def test_kit_builds_for_m4_and_m0_plus_and_reports_self_test_result(case, tmp_path):
    export_kit(ModelFile(case.program), tmp_path, "cortex-m")
    result = run_make(tmp_path, "all", "run")
    assert result.returncode == 0, result.stderr
    assert "self-test: passed" in result.stderr
    assert (tmp_path / "build" / "m0plus.elf").is_file()

    source = tmp_path / "model.c"
    source.write_text(source.read_text().replace("y[i] = (int32_t)", "y[i] = 1 + (int32_t)"))
    result = run_make(tmp_path, "run")
    assert result.returncode != 0
    assert "self-test: FAILED" in result.stderr


@pytest.mark.parametrize("flags", ["", "-Os -flto -mfloat-abi=softfp -mfpu=fpv4-sp-d16"])
def test_kit_links_and_runs_second_model(flags, tmp_path):
    export_kit(ModelFile(SERIES.program), tmp_path, "cortex-m")
    export_c(ModelFile(IMAGES.program), tmp_path / "second.c")
    (tmp_path / "main.c").write_text("""
        #include "board.h"
        #include "model.h"
        #include "second.h"
        static union { model_state one; second_state two; } state;
        int main(void) {
            board_print(model_self_test(&state.one) ? "failed, " : "passed, ");
            board_print(second_self_test(&state.two) ? "failed" : "passed");
            return 0;
        }
    """)
    sources = "SOURCES=main.c board.c model.c second.c"
    result = run_make(tmp_path, "run", sources, f"CPU_m4=-mcpu=cortex-m4 {flags}")
    assert "passed, passed" in result.stderr
