import numpy as np
import pytest

from hwrc.errors import DataError
from hwrc.program.adaptation import DriftRule, PrototypeRule
from hwrc.program.adaptation.drift import MAX_TARGET

NO_RESULT = np.zeros(1, np.int64)


def learn_class(rule, features, index):
    return rule.learn_example(np.array(features), NO_RESULT, np.array(index))


def test_first_example_of_a_class_shifts_every_unlearned_class():
    rule = learn_class(PrototypeRule([0, 0], [[0, 0], [50, -120]], 2), [20, -20], 0)
    # Both move by half of the difference, with saturation. Class 0 then moves half of the rest.
    assert rule.values.tolist() == [[15, -15], [60, -127]]
    rule = learn_class(rule, [30, 0], 0)
    assert (rule.counts.tolist(), rule.values.tolist()) == ([2, 0], [[20, -10], [60, -127]])


def test_next_class_index_adds_a_prototype():
    rule = PrototypeRule([0, 0], [[0, 0], [50, 50]], 2)
    assert learn_class(rule, [7, 8], 2).values.tolist() == [[0, 0], [50, 50], [7, 8]]
    with pytest.raises(DataError, match="must be 0 to 2; got 3"):
        learn_class(rule, [7, 8], 3)


def test_drift_update_removes_an_eighth_of_the_error():
    rule, features = DriftRule([0], np.zeros((1, 3), int), [0]), np.array([40, -90])
    rule = rule.learn_example(features, np.array([1000]), np.array([81_000]))
    assert (rule.values[0] >> 16) @ [*features, 127] == pytest.approx(10_000, rel=0.02)


@pytest.mark.parametrize("shift", [-18, 0, 22])
def test_extreme_targets_saturate_the_drift_weights(shift):
    rule, features = DriftRule([0], np.zeros((1, 3), int), [shift]), np.array([127, -127])
    for _ in range(400):
        rule = rule.learn_example(features, NO_RESULT, np.array([MAX_TARGET * 4]))
    assert rule.values.tolist() == [[2**31 - 1, -(2**31), 2**31 - 1]]
