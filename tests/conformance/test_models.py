"""Each software target must reproduce the integers of the quantized torch module."""

import numpy as np
import pytest

from hwrc.program import ModelFile, Range
from hwrc.targets.registry import get_target
from hwrc.targets.simulator import Simulator
from tests.conformance.models import MODEL_NAMES, train_model
from tests.toolchain import require_tool


def run_on_target(target_name, file, raw, directory):
    """Return the int64 result of `file` on `raw`. An export is written to `directory`."""
    if target_name == "reference":
        return file.program.reference(raw)
    if target_name == "simulator":
        return Simulator(file.program).run(raw)
    if target_name == "c":
        require_tool("cc", "gcc")
    target = get_target(target_name)
    path = directory / f"model{target.suffixes[0]}"
    target.export_model(file, path)
    return target.run_export(path, file.program, raw)


@pytest.mark.parametrize(
    "target_name",
    ["reference", "simulator", "onnx", pytest.param("c", marks=pytest.mark.toolchain)],
)
@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_saved_model_reproduces_the_torch_integers(model_name, target_name, tmp_path):
    result, case = train_model(model_name)
    result.file.save(tmp_path / "model.hwrc")
    file = ModelFile.load(tmp_path / "model.hwrc")
    integers = run_on_target(target_name, file, case.raw, tmp_path)
    np.testing.assert_array_equal(integers, result.module.integers(case.raw))
    assert len(np.unique(integers)) > len(case.raw)


def test_esn_case_has_sums_wider_than_32_bits():
    _, case = train_model("esn")
    assert not case.program.result.range.is_within(Range.signed(32))
