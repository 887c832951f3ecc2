"""The delay node and the crossbar, and readouts fitted on them."""

import math
from dataclasses import replace

import numpy as np
import pytest
import scipy.integrate

import hwrc
from hwrc.data import Samples, load_dataset
from hwrc.data.tasks import narma10
from hwrc.errors import DataError
from hwrc.inference import create_model
from hwrc.reservoirs.analysis import compute_lyapunov_exponent
from hwrc.settings.devices import CrossbarSettings, DelaySettings, ReadoutSettings
from hwrc.training.ridge.readout_model import fit_readout_model

NONIDEAL_SETTINGS = [
    DelaySettings(units=20, detuning=3, read_noise=1e-4, adc_bits=10, dac_bits=8, mismatch=0.01),
    CrossbarSettings(units=20, cells="pcm", age=180, levels=16, adc_bits=8, dac_bits=8, leak=0.5),
]


def create_device(settings, channels=1):
    return settings.build_device(np.full(channels, 2.0))


def draw_noise(*shape):
    return np.random.default_rng(0).uniform(-1.7, 1.7, shape)


@pytest.fixture(scope="module")
def narma():
    return load_dataset("narma10")


def measure_nrmse(dataset, settings):
    return create_model(fit_readout_model(dataset.train, settings).file).evaluate(dataset.test)[
        "nrmse"
    ]


def test_ideal_crossbar_matches_float_reservoir():
    settings = replace(NONIDEAL_SETTINGS[1], stuck_on=0.1).remove_nonidealities()
    crossbar, u = create_device(settings, 2), draw_noise(3, 50, 2)
    expected = crossbar.ideal.advance(u)[0]
    np.testing.assert_allclose(crossbar.advance(u)[0], expected, rtol=0, atol=1e-13)


def test_crossbar_nonidealities_have_configured_magnitudes():
    def get_weights(**nonidealities):
        return create_device(
            CrossbarSettings(units=100, topology="sign", **nonidealities)
        ).get_connections()

    ideal = get_weights()
    assert np.std(get_weights(programming_error=0.04) / ideal) == pytest.approx(0.04, rel=0.05)
    assert np.mean(get_weights(stuck_off=0.1) == 0) == pytest.approx(0.1, abs=0.01)
    # A stuck-on cell changes a weight only if it is the pair's inactive cell.
    assert np.mean(get_weights(stuck_on=0.2) == 0) == pytest.approx(0.2, abs=0.015)
    np.testing.assert_allclose(get_weights(drift=0.05, age=1000), ideal * 1000**-0.05)
    exponents = -np.log(get_weights(drift=0.05, drift_spread=0.01, age=1000) / ideal) / math.log(
        1000
    )
    assert exponents.std() == pytest.approx(0.01, rel=0.05)
    assert (
        len(np.unique(create_device(CrossbarSettings(units=50, levels=4)).get_connections())) == 7
    )


def test_crossbar_read_noise_and_converter_levels_match_settings():
    base_settings = CrossbarSettings(units=200, spectral_radius=0, bias_scaling=0)
    u = draw_noise(1, 100, 1)

    def compute_sums(**nonidealities):
        return np.arctanh(create_device(replace(base_settings, **nonidealities)).advance(u)[0])

    errors = (
        (compute_sums(read_noise=0.02) - compute_sums())
        / u
        / np.abs(create_device(base_settings).weights).max()
    )
    assert errors.std() == pytest.approx(0.02, rel=0.03)
    assert abs(np.corrcoef(errors[0, 1:].ravel(), errors[0, :-1].ravel())[0, 1]) < 0.03
    assert len(np.unique(compute_sums(dac_bits=3)[..., 0])) == 7
    assert len(np.unique(compute_sums(adc_bits=3, adc_range=0.1).round(9))) == 7


@pytest.mark.parametrize(
    ("node", "function"),
    [("mackey-glass", lambda z: z / (1 + abs(z) ** 2.5)), ("ikeda", lambda z: np.sin(z) ** 2)],
)
def test_delay_node_matches_ode_solver(node, function):
    settings = DelaySettings(
        units=4, node=node, exponent=2.5, detuning=1, response_time=1.5, input_scaling=0.3,
        substeps=64,
    )  # fmt: skip
    delay_node, u = create_device(settings), draw_noise(1, 5, 1)
    resting_value, slots = delay_node.resting_state[0], []
    # The method of steps: each slot is an ordinary equation, forced by the slot a delay before.
    for slot, drive in enumerate(np.outer(u, delay_node.mask).ravel() + settings.phase):

        def compute_slope(t, x, slot=slot, drive=drive):
            past = slots[slot - 5](t)[0] if slot >= 5 else resting_value
            return (settings.feedback * function(past + drive) - x) / settings.response_time

        start = slots[-1](1) if slots else [resting_value]
        solved = scipy.integrate.solve_ivp(
            compute_slope, (0, 1), start, dense_output=True, rtol=1e-8
        )
        slots.append(solved.sol)
    expected = [solution(1)[0] - resting_value for solution in slots]
    np.testing.assert_allclose(delay_node.advance(u)[0].ravel(), expected, atol=2e-5)


def test_lyapunov_exponent_of_linear_delay_node_is_log_gain():
    settings = DelaySettings(
        units=10, feedback=0.6, phase=0, exponent=8, detuning=0, response_time=0.001
    )
    actual = compute_lyapunov_exponent(create_device(settings), draw_noise(300, 1))
    assert actual == pytest.approx(math.log(0.6), abs=0.005)


def test_delay_node_narma10_error_is_independent_of_substeps(narma):
    coarse, fine = (measure_nrmse(narma, DelaySettings(substeps=substeps)) for substeps in (4, 8))
    assert coarse <= 0.15
    assert fine == pytest.approx(coarse, rel=0.05)


def test_fitting_on_device_or_copies_removes_most_added_error(narma):
    nonideal = CrossbarSettings(units=100, programming_error=0.04, dac_bits=8, adc_bits=8)
    ideal = measure_nrmse(narma, nonideal.remove_nonidealities())
    added_error = measure_nrmse(narma, replace(nonideal, fit_on="ideal")) - ideal
    assert added_error > 0.5
    for fit_on in ("device", "copies"):
        assert measure_nrmse(narma, replace(nonideal, fit_on=fit_on)) - ideal < added_error / 2


@pytest.mark.parametrize("settings", NONIDEAL_SETTINGS, ids=lambda settings: settings.model)
def test_saved_model_gives_same_scores_in_batch_alone_and_in_chunks(settings, tmp_path):
    result = fit_readout_model(narma10(600), settings)
    result.file.save(tmp_path / "m.hwrc")
    model, x = hwrc.load(tmp_path / "m.hwrc"), 0.25 + draw_noise(3, 40, 1) / 7
    expected = model.scores(x)
    np.testing.assert_array_equal(model.scores(x[1]), expected[1])
    first, state = model.stream(x[:, :13])
    for _ in range(2):
        np.testing.assert_array_equal(
            np.hstack([first, model.stream(x[:, 13:], state)[0]]), expected
        )
    outputs = model.device_outputs(x)
    np.testing.assert_array_equal(model.program.reference(outputs), model.integers(x))
    np.testing.assert_array_equal(result.module.integers(outputs), model.integers(x))
    other = create_device(replace(settings, instance=1)).advance(x)[0]
    assert not np.array_equal(other, create_device(settings).advance(x)[0])
    with pytest.raises(DataError, match="state that this device returned"):
        model.stream(x[:1], state)


@pytest.mark.parametrize("settings", [ReadoutSettings(), *NONIDEAL_SETTINGS], ids=lambda s: s.model)
def test_readout_classifies_series_of_unequal_length(settings):
    rng, labels = np.random.default_rng(0), np.arange(40) % 2
    series = [
        rng.normal(label, 1, (30 + i, 2)).astype(np.float32) for i, label in enumerate(labels)
    ]
    samples = Samples(series, labels, ("low", "high"))
    result = fit_readout_model(samples, replace(settings, pooling="mean,max", state_bits=8))
    assert create_model(result.file).evaluate(samples)["accuracy"] > 0.9
    assert result.float_scores(series[1][None]).argmax() == 1


def test_explicit_setting_overrides_cell_preset():
    settings = CrossbarSettings(cells="reram", read_noise=0)
    assert (settings.programming_error, settings.read_noise) == (0.098, 0)
