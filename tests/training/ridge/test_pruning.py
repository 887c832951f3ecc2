import numpy as np
import pytest

from hwrc.data.tasks import narma10
from hwrc.program import Ring, Scan
from hwrc.reservoirs.imported_weights import ImportedWeights
from tests.training.series import compute_score, fit_small_model, generate_waves

NARMA = narma10(1200)


def find_scans(file):
    return [n.op for n in file.program.nodes if isinstance(n.op, Scan) and n.name != "means"]


def test_pruned_ring_stays_a_ring_and_keeps_accuracy():
    file = fit_small_model(generate_waves(60), units=96, prune=24).file
    (scan,) = find_scans(file)
    assert (scan.units, type(scan.weight)) == (24, Ring)
    assert compute_score(file, generate_waves(seed=1)) > 0.9


@pytest.mark.parametrize("stack", ["series", "parallel"])
def test_pruning_keeps_one_unit_in_each_stacked_reservoir(stack):
    result = fit_small_model(NARMA, units=30, layers=3, stack=stack, prune=3)
    assert [scan.units for scan in find_scans(result.file)] == [1, 1, 1]
    raw = NARMA.inputs[0][None, :50]
    np.testing.assert_array_equal(result.module.integers(raw), result.file.program.reference(raw))


def test_pruning_removes_undriven_units_of_imported_reservoir():
    is_driven = np.arange(20) % 2 == 0
    imported_weights = ImportedWeights(np.eye(20, k=-2) * 0.75, np.eye(20, 1) * is_driven[:, None])
    (scan,) = find_scans(fit_small_model(NARMA, imported_weights=imported_weights, prune=10).file)
    assert scan.units == 10
    np.testing.assert_array_equal(scan.weight.to_dense() / 2**scan.shift, np.eye(10, k=-1) * 0.75)
