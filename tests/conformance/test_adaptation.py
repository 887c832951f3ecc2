"""The C export learns the same integers as `learn_examples`, for every rule and kind of model."""

import numpy as np
import pytest

from hwrc.errors import UnsupportedModelError
from hwrc.inference.adaptation import learn_examples, quantize_targets
from hwrc.program.adaptation.learned_state import encode_learned_state
from hwrc.targets.c import export_c
from hwrc.targets.c.adaptation_runner import measure_update, run_learning
from hwrc.targets.registry import get_target
from tests.program.adaptation.programs import KINDS, build_adaptable_model, build_anomaly_model
from tests.targets.c.support import SANITIZER_FLAGS, get_gcc_toolchain, require_cortex_m_tools

CLASS_INDICES = np.array([1, 1, 3, 0, 4, 3, 2, 1, 1, 0, 4, 2])
"""Classes 3 and 4 are added."""


def build_learning_case(kind):
    """Return a model, a batch, and its targets for Python and for C."""
    if kind == "anomaly":
        file, inputs, _ = build_anomaly_model()
        raw = np.array([inputs[0] + 60, 1000 * inputs[1], inputs[1] - 3])
        return file, raw, None, np.zeros((3, 1), np.int64)
    file, inputs, targets = build_adaptable_model(kind)
    if kind == "regressor":
        values = np.array(targets)[:, -1]
        values[3], values[4] = 3e38, -3e38
        return file, np.array(inputs), values, quantize_targets(values, file.program.output)
    return file, np.array(inputs), [f"class {i}" for i in CLASS_INDICES], CLASS_INDICES[:, None]


def assert_c_learns_as_python(kind, **options):
    file, raw, targets, integer_targets = build_learning_case(kind)
    run = run_learning(file, raw, integer_targets, len(raw) - 1, **options)
    inputs = raw if kind == "images" else list(raw)
    adapted = learn_examples(file, inputs[:-1], None if targets is None else targets[:-1])
    assert run.learned_state == encode_learned_state(adapted.program)
    expected = adapted.program.reference(raw[-1:]).ravel()[-run.results.shape[1] :]
    np.testing.assert_array_equal(run.results[-1], expected)


@pytest.mark.parametrize("kind", [*KINDS, "anomaly"])
def test_host_learns_as_python_without_undefined_behaviour(kind):
    assert_c_learns_as_python(kind, toolchain=get_gcc_toolchain("-O1", *SANITIZER_FLAGS))


@pytest.mark.toolchain
@pytest.mark.parametrize("core", ["cortex-m4", "cortex-m0plus"])
@pytest.mark.parametrize("kind", ["pooled", "regressor", "anomaly"])
def test_cortex_m_learns_as_python(kind, core):
    require_cortex_m_tools()
    assert_c_learns_as_python(kind, core=core)


def test_factory_state_gives_factory_scores_and_rejects_invalid_class():
    file, raw, _, _ = build_learning_case("pooled")
    run = run_learning(file, raw[:3], np.array([[4], [-1], [0]]), 2, get_gcc_toolchain())
    assert run.learned_state == encode_learned_state(file.program)
    np.testing.assert_array_equal(run.results[:, :3], file.program.reference(raw[:3]))
    assert (run.results[:, 3:] == -(2**31)).all()


@pytest.mark.parametrize("target_name", ["onnx", "c"])
@pytest.mark.parametrize("kind", ["windowed", "regressor", "anomaly"])
def test_adapted_model_exports_exactly(kind, target_name, tmp_path):
    file, raw, targets, _ = build_learning_case(kind)
    adapted, target = learn_examples(file, list(raw), targets), get_target(target_name)
    path = tmp_path / f"model{target.suffixes[0]}"
    target.export_model(adapted, path)
    actual = target.run_export(path, adapted.program, raw)
    np.testing.assert_array_equal(actual, adapted.program.reference(raw))


def test_export_with_adapt_rejects_adapted_model(tmp_path):
    file, raw, targets, _ = build_learning_case("pooled")
    with pytest.raises(UnsupportedModelError, match="already adapted"):
        export_c(learn_examples(file, list(raw), targets), tmp_path / "model.c", adapt=True)


@pytest.mark.toolchain
def test_update_cost_counts_only_the_update():
    require_cortex_m_tools()
    file, raw, _, _ = build_learning_case("pooled")
    short, long = (measure_update(file, np.tile(raw[:1], (1, n, 1))) for n in (1, 50))
    assert 200 < short.instructions == pytest.approx(long.instructions, rel=0.1)
    assert short.learned_state_bytes == 12 + 5 * (4 + 12)
