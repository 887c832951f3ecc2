"""Users' own devices: the interface, its nonidealities, and the example in docs/devices.md."""

import os
import shlex
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import hwrc
from hwrc.devices import NodeDevice, define_parameter, import_device_files, register_device
from hwrc.errors import MissingDependencyError, SettingsError
from hwrc.models.registry import MODEL_SPECS, get_model_spec
from hwrc.settings.devices import DEVICE_CLASSES
from hwrc.settings.node_devices import VolatileMemristor
from tests.docs import ROOT, read_code_blocks

INPUTS = np.random.default_rng(0).normal(size=(3, 40, 2))


def build_array(settings):
    return settings.build_device(np.full(2, 4.0))


@pytest.fixture
def oscillator():
    @register_device("oscillator")
    class Oscillator(NodeDevice):
        initial_state = (0.0, 1.0)
        damping: float = define_parameter(0.5, "The damping.")

        def compute_next_state(self, x, drive):
            position, velocity = x
            return position + 0.1 * velocity, self.damping * velocity - 0.1 * position + drive

    yield Oscillator
    del DEVICE_CLASSES["oscillator"], MODEL_SPECS["oscillator"]


def test_memristor_matches_numerical_solution_of_its_equation():
    array = build_array(VolatileMemristor(units=4))
    nodes, x = array.nodes, np.zeros(4)
    for u, actual in zip(INPUTS[0, :5], array.advance(INPUTS[:1, :5])[0][0], strict=True):
        growth = nodes.growth_rate * np.exp(array.mask @ u + array.bias)
        solution = solve_ivp(
            lambda _, x, g=growth: g * (1 - x) - x / nodes.retention_time,
            (0, 1),
            x,
            rtol=1e-9,
            atol=1e-12,
        )
        x = solution.y[:, -1]
        np.testing.assert_allclose(actual, x, 1e-7)


def test_several_variables_and_coupling_follow_the_documented_recurrence(oscillator):
    array = build_array(oscillator(units=3, coupling=0.3))
    position, velocity = np.zeros(3), np.ones(3)
    for u, actual in zip(INPUTS[1], array.advance(INPUTS)[0][1], strict=True):
        drive = array.mask @ u + array.bias + 0.3 * position[[2, 0, 1]]
        position, velocity = position + 0.1 * velocity, 0.5 * velocity - 0.1 * position + drive
        np.testing.assert_allclose(actual, position)
    assert get_model_spec("oscillator").settings_class is oscillator


def test_noisy_outputs_are_equal_alone_in_a_batch_and_in_chunks(oscillator):
    array = build_array(oscillator(units=5, coupling=0.1, read_noise=0.1, dac_bits=6))
    expected, state, chunks = array.advance(INPUTS)[0][2], None, []
    for chunk in np.split(INPUTS[2:], [0, 1, 9], axis=1):
        outputs, state = array.advance(chunk, state)
        chunks.append(outputs[0])
    np.testing.assert_array_equal(np.concatenate(chunks), expected)


def test_each_nonideality_has_its_stated_size():
    design = VolatileMemristor(units=2000)
    ideal = build_array(design)
    outputs = ideal.advance(INPUTS)[0]
    noisy = build_array(replace(design, read_noise=0.01)).advance(INPUTS)[0]
    assert np.std(noisy - outputs) == pytest.approx(0.01, rel=0.02)
    quantized = build_array(replace(design, adc_bits=4)).advance(INPUTS)[0]
    np.testing.assert_allclose(quantized, np.rint(outputs * 7) / 7)
    coarse = build_array(replace(design, dac_bits=3)).advance(INPUTS)[0]
    np.testing.assert_allclose(coarse, ideal.advance(np.rint(INPUTS * 3 / 4) * 4 / 3)[0])
    copy = build_array(replace(design, mismatch=0.1, instance=1))
    assert np.log(ideal.nodes.growth_rate).std() == pytest.approx(0.5, rel=0.05)
    for ratios in (copy.nodes.growth_rate / ideal.nodes.growth_rate, copy.mask / ideal.mask):
        assert np.log(ratios).std() == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        (lambda self, x, drive: drive, r"compute_next_state returned the shape \[3, 100\]"),
        (lambda self, x, drive: 1e30 * (x + 1), "'oscillator' are not finite"),
    ],
)
def test_faulty_equation_is_named(oscillator, equation, message):
    oscillator.compute_next_state = equation
    with pytest.raises(SettingsError, match=message):
        build_array(oscillator()).advance(INPUTS)


@pytest.mark.parametrize("name", ["esn", "crossbar", "My Device"])
def test_used_or_invalid_name_is_rejected(name):
    with pytest.raises(SettingsError, match=name):
        register_device(name)(type("Other", (NodeDevice,), {}))
    assert name == "crossbar" or name not in DEVICE_CLASSES


def test_missing_device_file_is_named(monkeypatch):
    monkeypatch.setenv("HWRC_DEVICES", "absent.py")
    with pytest.raises(SettingsError, match=r"HWRC_DEVICES names 'absent\.py'"):
        import_device_files()


def test_documented_example_runs_and_its_model_file_holds_no_code(tmp_path):
    (_, source), (_, commands) = list(read_code_blocks("devices.md"))[:2]
    (tmp_path / "film.py").write_text(source)
    export, *lines = commands.splitlines()
    assert export == "export HWRC_DEVICES=film.py"
    argument_lists = [shlex.split(line)[1:] for line in lines] + [
        ["eval", "film.hwrc", "--data", "narma10"]
    ]
    script = f"from hwrc.cli import main\nfor a in {argument_lists}: main(a, standalone_mode=False)"
    environment = os.environ | {"HWRC_DEVICES": "film.py", "PYTHONPATH": str(ROOT)}
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert all(word in output for word in ("Memory capacity", "relaxation_time", "yield"))
    content = (tmp_path / "film.hwrc").read_bytes()
    assert b"relaxation_time" in content
    assert b"tanh" not in content
    assert b"film.py" not in content
    with pytest.raises(MissingDependencyError, match=r"'film' is not registered; set HWRC_DEVICES"):
        hwrc.load(tmp_path / "film.hwrc")
