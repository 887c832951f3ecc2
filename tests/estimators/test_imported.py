import json

import numpy as np
import pytest
from click.testing import CliRunner

import hwrc
from hwrc import DataWarning
from hwrc.cli import main
from hwrc.data.metrics import compute_nrmse
from hwrc.data.tasks import narma10
from hwrc.errors import DataError, MissingDependencyError, UnsupportedModelError
from hwrc.reservoirs.imported_weights import ImportedWeights
from tests.toolchain import require_module
from tests.training.series import generate_waves

pytestmark = pytest.mark.filterwarnings("error::hwrc.DataWarning")

TRAIN, TEST = narma10(1500), narma10(500, 1)
X, Y = TRAIN.inputs[0].astype(float), TRAIN.targets[0].astype(float)


def fit_reservoirpy_esn(**options):
    require_module("reservoirpy", "reservoirpy")
    from reservoirpy import ESN

    leak = np.linspace(0.5, 1, 60)
    model = ESN(units=60, sr=0.9, lr=leak, bias=0.1, ridge=1e-7, seed=0, **options)
    return model.fit(X, Y, warmup=50)


@pytest.mark.parametrize(("direct", "targets"), [(False, Y), (True, None)])
def test_float_scores_match_reservoirpy_and_integer_model_keeps_accuracy(direct, targets):
    original = fit_reservoirpy_esn(input_to_readout=direct)
    model = hwrc.from_reservoirpy(original, X, targets)
    (x,), (y,) = TEST.inputs, TEST.targets
    original.reset()
    expected = original.run(x.astype(float))
    np.testing.assert_allclose(model.float_scores(x), expected, atol=1e-5, rtol=0)
    assert compute_nrmse(model.predict(x)[50:], y[50:]) < 1.15 * compute_nrmse(
        expected[50:], y[50:]
    )


@pytest.mark.parametrize(
    ("options", "message"), [({"feedback": True}, "feedback"), ({"activation": "sigmoid"}, "tanh")]
)
def test_import_rejects_feedback_and_non_tanh_activation(options, message):
    with pytest.raises(UnsupportedModelError, match=message):
        hwrc.from_reservoirpy(fit_reservoirpy_esn(**options), X, Y)


@pytest.mark.parametrize(
    ("targets", "message"), [(Y, "and the original's"), (None, "from the original's; pass y")]
)
def test_import_warns_about_quantization_loss(targets, message):
    with pytest.warns(DataWarning, match=message):
        hwrc.from_reservoirpy(fit_reservoirpy_esn(), X, targets, state_bits=2, washout=50)


def test_import_keeps_accuracy_of_reservoir_with_long_transient():
    require_module("reservoirpy", "reservoirpy")
    from reservoirpy import ESN, datasets

    series = datasets.mackey_glass(1301, seed=0)
    x, y = series[:-1], series[1:]
    original = ESN(units=300, lr=0.3, sr=1.25, ridge=1e-6, seed=0)
    model = hwrc.from_reservoirpy(original.fit(x[:1000], y[:1000], warmup=100), x[:1000], y[:1000])
    errors = [compute_nrmse(run(x)[1000:], y[1000:]) for run in (model.predict, model.float_scores)]
    assert errors[0] < 2 * errors[1]


def test_imported_forecaster_outputs_input_format_and_generates_series():
    original, wave = fit_reservoirpy_esn(), np.sin(np.arange(900) / 5)[:, None]
    model = hwrc.from_reservoirpy(original.reservoir, wave[:800], wave[1:801])
    assert model.program.result.range.is_within(model.input.range)
    np.testing.assert_allclose(model.generate(wave[:800], 100), wave[800:], atol=0.02)


@pytest.mark.parametrize(
    "encode",
    [
        lambda label, steps: label,
        lambda label, steps: np.eye(3)[label],
        lambda label, steps: np.eye(3)[[label]],
        lambda label, steps: np.eye(3)[[label] * steps],
    ],
    ids=["labels", "one-hot", "one-hot row", "one-hot steps"],
)
def test_import_of_bare_reservoir_accepts_labels_and_one_hot_targets(encode):
    train, test = generate_waves(60, channels=1), generate_waves(seed=1, channels=1)
    y = [encode(label, len(x)) for label, x in zip(train.targets, train.inputs, strict=True)]
    x, test_inputs = ([4 * x for x in split.inputs] for split in (train, test))
    model = hwrc.from_reservoirpy(
        fit_reservoirpy_esn(input_connectivity=1).reservoir, x, y, classes=True
    )
    assert model.labels == ("0", "1", "2")
    assert model.program.result.is_series == (np.size(y[0]) > 3)
    predictions = [int(np.ravel(labels)[-1]) for labels in model.predict(test_inputs)]
    assert np.mean(predictions == test.targets) > 0.6


def test_import_command_keeps_recurrent_matrix_from_npz(tmp_path):
    rng = np.random.default_rng(0)
    recurrent = np.roll(np.eye(50), 1, 0) * 0.875
    np.savez(tmp_path / "w.npz", recurrent=recurrent, input=rng.normal(0, 0.5, (50, 1)), leak=1)
    arguments = ["import", tmp_path / "w.npz", "--data", "narma10", "-o", tmp_path / "m.hwrc"]
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"])
    assert json.loads(result.stdout)["integer"]["nrmse"] < 0.5
    scan = next(n.op for n in hwrc.load(tmp_path / "m.hwrc").program.nodes if n.name == "reservoir")
    np.testing.assert_array_equal(scan.weight.to_dense() / 2**scan.shift, recurrent)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"W": np.eye(2)}, "must be named recurrent"),
        ({"recurrent": np.ones((2, 3))}, "must be square"),
        ({"recurrent": np.eye(2) * np.nan}, "finite"),
        ({"recurrent": np.eye(2), "input": np.ones((1, 2))}, r"\[2, channels\], not \[1, 2\]"),
        ({"recurrent": np.eye(2), "leak": 0}, "between 1/256 and 1"),
        ({"recurrent": np.array([{}])}, "plain arrays.*toarray"),
    ],
)
def test_invalid_npz_error_names_file_and_problem(tmp_path, arrays, message):
    np.savez(tmp_path / "w.npz", **arrays)
    with pytest.raises(DataError, match=rf"w\.npz: .*{message}"):
        ImportedWeights.load(tmp_path / "w.npz")


def test_import_warns_if_setting_degrades_original_accuracy():
    delayed = np.roll(X, 3)
    original = fit_reservoirpy_esn().fit(X, delayed, warmup=50)
    with pytest.warns(DataWarning, match="and the original's"):
        hwrc.from_reservoirpy(original, X, delayed, spectral_radius=0.01, washout=50)


def test_import_rejects_reservoirpy_0_3_and_names_required_version(monkeypatch):
    original = fit_reservoirpy_esn()
    monkeypatch.setattr("reservoirpy.__version__", "0.3.16")
    with pytest.raises(MissingDependencyError, match=r"0\.4 or later, and 0\.3\.16 is imported"):
        hwrc.from_reservoirpy(original, X, Y)
