import dataclasses
import subprocess
import sys

import numpy as np
import pytest

from hwrc.errors import LimitError, OutputPathError, SettingsError, UnsupportedOpError
from hwrc.program import Dense, MatMul, ModelFile, Output
from hwrc.targets.verilog.export import export_verilog
from hwrc.targets.verilog.plan import encode_signed_digits
from hwrc.targets.verilog.target import SHAPES
from tests.conformance.cases import CASES
from tests.targets.verilog.helpers import (
    build_classifier,
    build_regressor,
    build_ring_and_sign_case,
    create_builder,
    export_case,
)


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("like-vir", "Patches"),
        ("like-audio", "Frames"),
        ("layer-norm-8", "LayerNorm"),
        ("lookup-direct", "Lookup on an image"),
    ],
)
def test_export_rejects_unsupported_op_by_name(name, op, tmp_path):
    (case,) = (case for case in CASES if case.name == name)
    with pytest.raises(UnsupportedOpError, match=f"cannot build the op {op}.*--c"):
        export_case(case, tmp_path)
    assert not list(tmp_path.iterdir())


def test_unrolled_export_rejects_too_many_weights(tmp_path):
    case = create_builder(200).append_op(MatMul(Dense(np.ones((200, 200), int)))).build_case("wide")
    with pytest.raises(LimitError, match=r"40,000 weights.*the folded shape"):
        export_case(case, tmp_path, "unrolled")


@pytest.mark.parametrize(
    ("name", "shape", "error_class", "message"),
    [
        ("model.txt", "folded", OutputPathError, r"must end in \.v"),
        ("model.v", "flat", SettingsError, "'folded' or 'unrolled'"),
    ],
)
def test_export_rejects_wrong_suffix_or_shape(name, shape, error_class, message, tmp_path):
    with pytest.raises(error_class, match=message):
        export_verilog(ModelFile(build_regressor().program), tmp_path / name, shape=shape)


def test_export_derives_file_and_module_names_from_path(tmp_path):
    written = export_verilog(ModelFile(build_regressor().program), tmp_path / "2 in-put.v")
    assert written == sorted(tmp_path.iterdir())
    suffixes = {path.name.removeprefix("2 in-put") for path in written}
    assert suffixes == {".v", ".vh", "_tb.v", "_inputs.txt", "_expected.txt"}
    assert "\nmodule hwrc_2_in_put (" in (tmp_path / "2 in-put.v").read_text()


def test_labels_cannot_escape_the_header_comment(tmp_path):
    labels = "a\nmodule evil; endmodule", "*/ \\", "é\r`include x"
    program = dataclasses.replace(build_classifier().program, output=Output.from_labels(labels, 1))
    export_verilog(ModelFile(program, name="x\nevil"), tmp_path / "model.v")
    text = (tmp_path / "model.v").read_bytes().decode("ascii")
    lines = [line for line in text.splitlines() if "evil" in line or "include" in line]
    assert len(lines) == 3
    assert all(line.startswith("//") for line in lines)


@pytest.mark.parametrize("shape", SHAPES)
def test_ring_and_sign_weights_need_no_multiplier(shape, tmp_path):
    code = (
        export_case(build_ring_and_sign_case(), tmp_path, shape)
        .read_text()
        .partition("\nmodule ")[2]
    )
    assert " * " not in code


@pytest.mark.parametrize(("shape", "multiplier_count"), [("folded", 1), ("unrolled", 0)])
def test_dense_weights_need_one_multiplier_folded_and_none_unrolled(
    shape, multiplier_count, tmp_path
):
    code = export_case(build_regressor(), tmp_path, shape).read_text().partition("\nmodule ")[2]
    assert code.count(" * ") == multiplier_count


def test_signed_digits_sum_to_weight_and_are_minimal():
    for weight in range(-300, 301):
        digits = encode_signed_digits(weight)
        assert sum((-1) ** is_negative << shift for shift, is_negative in digits) == weight
        # The canonical signed-digit form has one digit for each bit in which w and 3w differ.
        assert len(digits) == (abs(weight) ^ 3 * abs(weight)).bit_count()


def test_export_is_deterministic_and_does_not_import_torch(tmp_path):
    ModelFile(build_classifier().program).save(tmp_path / "model.hwrc")
    script = (
        "import sys, hwrc; hwrc.load(sys.argv[1]).export(sys.argv[2]); "
        "assert 'torch' not in sys.modules"
    )
    subprocess_path = tmp_path / "subprocess_path" / "model.v"
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "model.hwrc", subprocess_path], check=True
    )
    assert subprocess_path.read_text() == export_case(build_classifier(), tmp_path).read_text()
