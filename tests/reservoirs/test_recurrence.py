import numpy as np
import pytest
import scipy.sparse

from hwrc.errors import DataError
from hwrc.reservoirs.recurrence import run_recurrence


def test_two_steps_equal_the_values_computed_by_hand():
    matrix, drive = np.array([[0, 0.5], [-0.5, 0]]), np.array([[[1.0, 0], [0, 3]]])
    states, last_state = run_recurrence(matrix, drive, np.zeros((1, 2)), "saturate", 0.5)
    assert states.tolist() == [[[0.5, 0], [0.25, 0.5]]]
    assert last_state.tolist() == [[0.25, 0.5]]


@pytest.mark.parametrize("activation", ["tanh", "saturate", "relu"])
def test_compiled_loop_equals_numpy_loop_and_preserves_the_initial_state(activation):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(6, 6)) * (rng.random((6, 6)) < 0.4) / 2
    drive, state, leak = rng.normal(size=(2, 20, 6)), rng.uniform(-1, 1, (2, 6)), rng.random(6)
    compiled = run_recurrence(scipy.sparse.csr_array(matrix), drive, state, activation, leak)
    expected = run_recurrence(matrix, drive, state, activation, leak)
    for actual_array, expected_array in zip(compiled, expected, strict=True):
        np.testing.assert_allclose(actual_array, expected_array, atol=1e-13, rtol=0)


@pytest.mark.parametrize(("drive_shape", "state_shape"), [((1, 5, 3), (1, 4)), ((2, 5, 4), (1, 4))])
def test_mismatched_drive_or_state_shape_raises_data_error(drive_shape, state_shape):
    matrix = scipy.sparse.csr_array(np.eye(4))
    with pytest.raises(DataError, match=r"4 units requires a drive \[batch, time, 4\]"):
        run_recurrence(matrix, np.zeros(drive_shape), np.zeros(state_shape), "tanh", 1.0)
