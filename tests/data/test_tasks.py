import numpy as np
import pytest
from scipy.integrate import solve_ivp
from sklearn.datasets import load_digits

from hwrc.data import load_dataset, load_test, tasks
from tests.data.helpers import (
    assert_samples_equal,
    create_ports,
)


def get_input_and_target(samples):
    return samples.inputs[0].astype(float).squeeze(), samples.targets[0].astype(float).squeeze()


def test_digits_splits_partition_scikit_learn_digits():
    dataset, digits = load_dataset("digits"), load_digits()
    actual = [
        (image.tobytes(), target)
        for split in (dataset.train, dataset.test)
        for image, target in zip(split.inputs, split.targets, strict=True)
    ]
    pixels = np.rint(digits.data * 255 / 16).astype(np.uint8)
    assert sorted(actual) == sorted(zip(map(bytes, pixels), digits.target, strict=True))
    assert dataset.test.inputs.shape == (359, 8, 8, 1)


@pytest.mark.parametrize("name", ["digits", *tasks.GENERATORS])
def test_test_split_does_not_depend_on_seed(name):
    first, second = load_dataset(name), load_dataset(name, seed=1)
    assert_samples_equal(first.test, second.test)
    assert_samples_equal(first.test, load_test(name, *create_ports(first.train)))
    assert not np.array_equal(first.train.inputs[0][:50], first.test.inputs[0][:50])


def test_narma10_follows_its_equation_and_never_diverges():
    u, y = get_input_and_target(tasks.narma10(300_000))
    sums = np.convolve(y, np.ones(10), "valid")[:-1]
    expected = 0.3 * y[9:-1] + 0.05 * y[9:-1] * sums + 1.5 * u[9:-1] * u[:-10] + 0.1
    np.testing.assert_allclose(y[10:], expected, atol=1e-6)
    assert y.max() < 1.2


def test_polynomial_has_fifteen_terms_of_two_inputs():
    u, y = get_input_and_target(tasks.polynomial(500))
    terms = np.array([u[1:] ** i * u[:-1] ** j for i in range(5) for j in range(5 - i)]).T
    coefficients, residual, *_ = np.linalg.lstsq(terms, y[1:])
    assert residual < 1e-8
    assert ((abs(coefficients) > 1e-4) & (abs(coefficients) < 1)).sum() == 15


def test_channel_equalization_target_is_delayed_two_steps():
    received, symbols = get_input_and_target(tasks.channel_equalization(5000))
    correlations = [np.corrcoef(np.roll(received, lag), symbols)[0, 1] for lag in range(6)]
    assert np.argmax(correlations) == 2
    assert set(symbols) == {-3, -1, 1, 3}


def test_mackey_glass_follows_its_equation():
    x, future = get_input_and_target(tasks.mackey_glass(500, horizon=7))
    derivative = 0.2 * x[:-18] / (1 + x[:-18] ** 10) - 0.1 * x[17:-1]
    np.testing.assert_allclose((x[18:] - x[16:-2]) / 2, derivative, atol=3e-3)
    assert (future[:-7] == x[7:]).all()
    assert x.std() > 0.2


def test_lorenz_agrees_with_scipy():
    def compute_derivative(_, p):
        return [10 * (p[1] - p[0]), p[0] * (28 - p[2]) - p[1], p[0] * p[1] - 8 / 3 * p[2]]

    points, future = get_input_and_target(tasks.lorenz(10, horizon=5))
    expected = solve_ivp(compute_derivative, (0, 0.1), points[0], rtol=1e-9).y[:, -1]
    np.testing.assert_allclose(future[0], expected, atol=5e-3)
