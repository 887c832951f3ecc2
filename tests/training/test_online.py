from dataclasses import replace

import numpy as np
import pytest

from hwrc.data.tasks import mackey_glass, narma10
from hwrc.errors import DataError
from hwrc.program import Program
from hwrc.training.online import OnlineReadout
from tests.training.series import compute_score, fit_small_model, generate_waves


def apply_drift(samples, gain=1.3, offset=0.1):
    return replace(samples, targets=[y * gain + offset for y in samples.targets], warmup_steps=50)


@pytest.fixture(scope="module")
def file():
    return fit_small_model(narma10(1500), units=40).file


@pytest.mark.parametrize(("rule", "max_error_ratio"), [("rls", 1.05), ("nlms", 1.35)])
def test_update_restores_accuracy_after_sensor_drift(file, rule, max_error_ratio):
    new, test = apply_drift(narma10(3000, 1)), apply_drift(narma10(1000, 2))
    online = OnlineReadout(file, rule)
    online.update(new.inputs[0][:50])
    online.update(new.inputs[0][50:], new.targets[0][50:])
    before_drift = compute_score(file, apply_drift(narma10(1000, 2), 1, 0))
    assert compute_score(file, test) > 2 * before_drift
    assert compute_score(online.file(), test) < max_error_ratio * before_drift


def test_rls_result_is_independent_of_chunking(file):
    (x,), (y,) = (new := apply_drift(narma10(300, 1))).inputs, new.targets
    unchunked, chunked = (OnlineReadout(file, forgetting=0.99) for _ in range(2))
    unchunked.update(x, y)
    for start, stop in [(0, 1), (1, 130), (130, 300)]:
        chunked.update(x[start:stop], y[start:stop])
    np.testing.assert_allclose(
        *(online.file().float_weights["readout"] for online in (unchunked, chunked)), rtol=1e-5
    )


def test_forgetting_reduces_error_after_distribution_change(file):
    old, new = narma10(1500, 1), apply_drift(narma10(700, 2))
    errors = []
    for forgetting in (1, 0.99):
        online = OnlineReadout(file, forgetting=forgetting)
        for samples in (old, new):
            online.update(samples.inputs[0], samples.targets[0])
        errors.append(compute_score(online.file(), apply_drift(narma10(500, 3))))
    assert errors[1] < 0.6 * errors[0]


def test_classifier_adapts_to_swapped_labels():
    file, swapped = (
        fit_small_model(generate_waves()).file,
        replace(generate_waves(seed=1), targets=2 - generate_waves().targets),
    )
    online = OnlineReadout(file)
    for x, label in zip(swapped.inputs, swapped.targets, strict=True):
        online.update(x, swapped.labels[label])
    test = replace(generate_waves(seed=2), targets=swapped.targets)
    assert compute_score(file, test) < 0.4
    assert compute_score(online.file(), test) > 0.9
    with pytest.raises(DataError, match="no class other"):
        online.update(x, "other")


def test_adapted_closed_loop_model_keeps_output_scale():
    samples = replace(mackey_glass(600), warmup_steps=100)
    file = fit_small_model(samples).file
    online = OnlineReadout(file)
    online.update(samples.inputs[0][:100])
    online.update(samples.inputs[0][100:], samples.targets[0][100:])
    np.testing.assert_array_equal(online.file().program.output.scale, file.program.output.scale)
    assert compute_score(online.file(), samples) < 1.5 * compute_score(file, samples)


def test_readout_is_found_regardless_of_node_names(file):
    nodes = tuple(replace(node, name=f"n{index}") for index, node in enumerate(file.program.nodes))
    renamed = replace(file, program=Program(file.program.input, nodes, file.program.output))
    samples, results = apply_drift(narma10(300, 1)), []
    for source in (file, renamed):
        online = OnlineReadout(source)
        online.update(samples.inputs[0], samples.targets[0])
        results.append(online.file().program.reference(samples.inputs[0][None]))
    np.testing.assert_array_equal(*results)
    assert not np.array_equal(results[0], file.program.reference(samples.inputs[0][None]))
