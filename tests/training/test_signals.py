from dataclasses import replace

import numpy as np
import pytest
import torch

from hwrc.data.metrics import compute_nrmse, score_persistence
from hwrc.data.samples import Samples
from hwrc.data.tasks import mackey_glass, narma10
from hwrc.errors import DataError, LimitError, SettingsError, UnsupportedModelError
from hwrc.inference import Model
from hwrc.program import Cosine, MatMul, ModelFile, Range, Scan, Sign
from hwrc.reservoirs.imported_weights import ImportedWeights
from hwrc.training.ridge import dataset, extractors, trainer
from hwrc.training.signals import requantize
from tests.training.series import compute_score, fit_small_model, generate_tones, generate_waves

NARMA, NARMA_TEST = narma10(1200), replace(narma10(600, 1), warmup_steps=50)
R2SP = {"model": "r2sp", "units": 36}
VARIANTS = {
    "default regressor": (NARMA, {}),
    "int8 squares": (NARMA, {"state_bits": 8, "squares": True, "direct": True, "leak": 0.4}),
    "one-bit weights": (NARMA, {"weight_bits": 1, "readout_bits": 1, "state_bits": 3}),
    "wide input": (NARMA, {"state_bits": 6, "input_bits": 16, "direct": True}),
    "series stack": (NARMA, {"layers": 3, "topology": "jumps", "activation": "saturate"}),
    "parallel stack": (NARMA, {**R2SP, "layers": 2, "stack": "parallel", "topology": "vir"}),
    "pruned sparse": (NARMA, {**R2SP, "static_structure": "sparse", "prune": 15}),
    "pruned signs": (NARMA, {**R2SP, "weight_bits": 1, "prune": 15, "squares": True}),
    "generator": (mackey_glass(300), {"front_end": "octaves"}),
    "default classifier": (generate_waves(), {}),
    "r2sp classifier": (generate_waves(), {**R2SP, "static_activation": "relu", "state_bits": 16}),
    "audio": (generate_tones(), {}),
}


def find_op(file, name):
    return next(node.op for node in file.program.nodes if node.name == name)


@pytest.mark.parametrize("variant", VARIANTS)
def test_torch_module_equals_program_in_one_call_and_in_chunks(variant):
    samples, settings = VARIANTS[variant]
    result = fit_small_model(samples, **settings)
    x = samples.inputs[0][: 500 if samples.sample_rate else 30]
    raw = np.stack([x, x[::-1] * 9])  # The second saturates.
    expected = result.file.program.reference(raw)
    np.testing.assert_array_equal(result.module.integers(raw), expected)

    state, module = {}, result.module
    chunks = np.split(raw, [1, 1, len(x) // 2], axis=1)
    outputs = [
        module.readout(module.compute_features(torch.tensor(chunk), state)) for chunk in chunks
    ]
    np.testing.assert_array_equal(
        torch.cat(outputs, 1) if samples.has_step_targets else outputs[-1], expected
    )


def test_narma_at_16_bits_exceeds_32_bit_sums_and_stays_near_float_error():
    settings = {"input_scaling": 1 / 16, "bias_scaling": 1 / 8, "activation": "saturate"}
    result = fit_small_model(narma10(3000), units=400, squares=True, ridge=1e-4, **settings)
    program, (x,), (y,) = result.file.program, NARMA_TEST.inputs, NARMA_TEST.targets
    assert not program.result.range.is_within(Range.signed(32))
    np.testing.assert_array_equal(
        result.module.integers(x[None, :100]), program.reference(x[None, :100])
    )
    error = compute_score(result.file, NARMA_TEST)
    assert error < 0.16
    assert error < 1.15 * compute_nrmse(result.float_scores(x[None])[0, 50:], y[50:])


@pytest.mark.parametrize("generate", [generate_waves, generate_tones])
def test_int8_classifier_reaches_95_percent_accuracy(generate):
    file = fit_small_model(generate(60), units=96).file
    assert compute_score(file, generate(seed=1)) > 0.95
    assert find_op(file, "reservoir").state_range.is_within(Range.signed(8))
    assert np.abs(find_op(file, "readout").weight.to_dense()).max() <= 127


def test_audio_program_takes_pcm_and_stores_filter_bank_in_under_512_bytes():
    program = fit_small_model(generate_tones()).file.program
    assert program.input.quantize([[[-1], [3 / 32768]]]).ravel().tolist() == [-32768, 3]
    (bank,) = [n.op.weight for n in program.nodes if n.name == "filterbank"]
    assert isinstance(bank, Cosine)
    assert bank.nbytes < 512


def test_tuning_reduces_error_and_keeps_explicit_settings():
    untuned, tuned = (
        fit_small_model(NARMA, units=60, leak=0.9, tune=tune).file for tune in (False, True)
    )
    assert compute_score(tuned, NARMA_TEST) < 0.8 * compute_score(untuned, NARMA_TEST)
    assert tuned.settings["leak"] == 0.9


def test_tuning_selects_squares_for_noisy_oscillations():
    def generate_oscillations(seed):
        rng, classes = np.random.default_rng(seed), np.arange(60) % 3
        phases = np.arange(80)[:, None] * 0.2 * 1.5 ** classes[:, None, None]
        x = rng.normal(np.sin(phases + rng.uniform(0, 7, (60, 1, 3))), 0.5)
        return Samples(list(x.astype(np.float32)), classes, ("a", "b", "c"))

    untuned, tuned = (
        fit_small_model(generate_oscillations(0), units=64, tune=tune).file
        for tune in (False, True)
    )
    assert tuned.settings["squares"]
    assert (
        compute_score(tuned, generate_oscillations(1))
        > compute_score(untuned, generate_oscillations(1)) + 0.1
    )


def test_two_fold_validation_error_is_within_10_percent_of_four_fold(monkeypatch):
    four_fold_error = compute_score(fit_small_model(NARMA, units=200).file, NARMA_TEST)
    monkeypatch.setattr(trainer, "WIDE_FEATURE_COUNT", 100)
    assert compute_score(fit_small_model(NARMA, units=200).file, NARMA_TEST) < 1.1 * four_fold_error


def test_same_seed_gives_identical_file_bytes(tmp_path):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        fit_small_model(
            generate_waves(), **R2SP, topology="sparse", seed=seed, tune=True
        ).file.save(tmp_path / name)
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b != c


def test_error_is_invariant_to_input_and_target_scale():
    def convert_to_counts(samples):
        inputs = [np.rint(x * 20_000 + 3000) for x in samples.inputs]
        return replace(samples, inputs=inputs, targets=[y * 1e-9 for y in samples.targets])

    raw = compute_score(
        fit_small_model(convert_to_counts(NARMA)).file, convert_to_counts(NARMA_TEST)
    )
    assert raw == pytest.approx(compute_score(fit_small_model(NARMA).file, NARMA_TEST), rel=0.05)


def test_readout_is_independent_of_chunk_size(monkeypatch):
    expected = fit_small_model(NARMA).file.float_weights["readout"]
    for module in (dataset, extractors):
        monkeypatch.setattr(module, "CHUNK_ROW_COUNT", 70)
    np.testing.assert_allclose(
        fit_small_model(NARMA).file.float_weights["readout"], expected, rtol=1e-4
    )


def test_random_walk_forecast_is_no_worse_than_persistence():
    walk = np.random.default_rng(0).normal(size=(2505, 1)).cumsum(0).astype(np.float32)
    train, test = (
        Samples([walk[start:stop]], [walk[start + 5 : stop + 5]], horizon=5, warmup_steps=50)
        for start, stop in [(0, 1500), (1500, 2500)]
    )
    assert (
        compute_score(fit_small_model(train).file, test) < 1.01 * score_persistence(test)["nrmse"]
    )


def test_closed_loop_model_outputs_input_format_and_generates_series():
    file = fit_small_model(mackey_glass(2000), units=100).file
    port, output = file.program.input, file.program.output
    all_integers = np.arange(port.range.low, port.range.high + 1).reshape(1, -1, 1)
    assert file.program.result.range.is_within(port.range)
    np.testing.assert_array_equal(port.quantize(output.dequantize(all_integers)), all_integers)
    (x,) = mackey_glass(360, 1).inputs
    assert compute_nrmse(Model(file).generate(x[:300], 60), x[300:]) < 0.1


def test_pruned_r2sp_has_fewer_static_units_and_beats_equal_sized_network():
    pruned, small = (
        fit_small_model(NARMA, model="r2sp", **size)
        for size in ({"units": 150, "prune": 24}, {"units": 24})
    )
    assert find_op(pruned.file, "readout").weight.shape == (1, 24 + 1)
    assert pruned.module.state_layer.linear.matrix.shape[0] < 24
    assert isinstance(find_op(pruned.file, "state_layer").weight, Sign)
    assert compute_score(pruned.file, NARMA_TEST) < 0.9 * compute_score(small.file, NARMA_TEST)


def test_requantize_reuses_imported_matrix_at_higher_precision(tmp_path):
    matrix = np.random.default_rng(0).normal(0, 0.4, (20, 20)) * (np.eye(20, k=1) + np.eye(20))
    fit_small_model(NARMA, imported_weights=ImportedWeights(matrix), weight_bits=3).file.save(
        tmp_path / "m"
    )
    file = requantize(ModelFile.load(tmp_path / "m"), NARMA, weight_bits=16).file
    scan = find_op(file, "reservoir")
    np.testing.assert_allclose(scan.weight.to_dense() / 2**scan.shift, matrix, atol=2e-5)


def test_saturating_ring_needs_no_table_or_recurrent_multiplier():
    settings = {"activation": "saturate", "spectral_radius": 0.5, "time_scales": 3}
    program = fit_small_model(NARMA, state_bits=8, **settings).file.program
    assert [type(node.op) for node in program.nodes] == [MatMul, Scan, MatMul]
    scan = program.nodes[1].op
    assert (scan.activation, scan.weight.multiplication_count) == (None, 0)
    assert set(scan.leak) == {64, 128, 256}


@pytest.mark.parametrize(
    "samples",
    [
        Samples([np.ones((50, 2), np.float32)], [np.full((50, 1), 7, np.float32)]),
        Samples([np.ones((1, 1), np.float32)], np.full((1, 1), 7, np.float32)),
        Samples(
            [np.zeros((5, 1), np.float32)] * 3, np.full((3, 1), 7, np.float32), sample_rate=8000
        ),
    ],
    ids=["constant", "one step", "short silence"],
)
def test_constant_target_is_predicted_exactly(samples):
    result = fit_small_model(samples, **R2SP, tune=True)
    assert np.all(Model(result.file).predict(samples.inputs[0]) == 7)
    np.testing.assert_allclose(result.float_scores(samples.inputs[0][None]), 7)


def test_constant_input_predicts_majority_class():
    samples = Samples([np.full((9, 1), 0.3, np.float32)] * 7, np.arange(7) % 3 % 2, ("a", "b"))
    for ridge in (None, 1e6):
        assert Model(fit_small_model(samples, ridge=ridge).file).predict(samples.inputs[0]) == "a"


def test_settings_overridden_by_imported_weights_are_saved_as_none():
    file = fit_small_model(
        NARMA, imported_weights=ImportedWeights(np.eye(8, k=-1), np.eye(8, 1), leak=0.5)
    ).file
    assert [file.settings[name] for name in ("topology", "leak", "input_scaling")] == [None] * 3
    x = NARMA_TEST.inputs[0]
    assert np.array_equal(Model(requantize(file, NARMA).file).integers(x), Model(file).integers(x))


def test_tuning_keeps_settings_fixed_by_imported_input_weights():
    imported_weights = ImportedWeights(np.eye(8, k=-1), np.eye(8, 1))
    settings = fit_small_model(NARMA, imported_weights=imported_weights, tune=True).file.settings
    assert (settings["spectral_radius"], settings["bias_scaling"]) == (None, 0)


@pytest.mark.parametrize(
    ("samples", "settings", "error_class", "message"),
    [
        (NARMA, {"washout": 5000}, DataError, "washout of 5,000 steps"),
        (generate_waves(), {"washout": 5}, SettingsError, "washout=5 requires one target per step"),
        (
            NARMA,
            {"pooling": "mean"},
            SettingsError,
            "pooling='mean' requires one target per series",
        ),
        (NARMA, {"front_end": "filterbank"}, SettingsError, "one channel of audio"),
        (NARMA, {**R2SP, "state_units": 36}, SettingsError, "units=36 includes the 36 static"),
        (generate_waves(), {"units": 4000}, LimitError, "12,000 features"),
        (replace(NARMA, targets=None), {}, DataError, "no targets"),
    ],
)
def test_fit_rejects_settings_that_conflict_with_data(samples, settings, error_class, message):
    with pytest.raises(error_class, match=message):
        fit_small_model(samples, **settings)


def test_requantize_rejects_model_other_than_esn_or_r2sp():
    file = replace(fit_small_model(NARMA).file, name="delay")
    with pytest.raises(UnsupportedModelError, match="esn and r2sp, not delay"):
        requantize(file, NARMA)


@pytest.mark.parametrize("device", ["mps", "meta", "tpu", "cuda:x"])
def test_fit_rejects_device_other_than_cpu_or_cuda(device):
    with pytest.raises(SettingsError, match=f"unknown device '{device}'"):
        fit_small_model(NARMA, device)


@pytest.mark.parametrize(
    "settings",
    [
        {"weight_bits": 1, "topology": "sparse", "spectral_radius": 1.5, "connectivity": 0.02},
        {"weight_bits": 2, "spectral_radius": 16},
        {"weight_bits": 1, "spectral_radius": 4, "prune": 6},
        {"spectral_radius": 1e-30},
    ],
)
def test_recurrent_scale_outside_shift_range_is_rescaled(settings):
    result = fit_small_model(NARMA, state_bits=7, **settings)
    scan, raw = find_op(result.file, "reservoir"), NARMA.inputs[0][None, :30]
    radius = np.abs(np.linalg.eigvals(scan.weight.to_dense() / 2**scan.shift)).max()
    assert radius == pytest.approx(settings["spectral_radius"], rel=0.5, abs=1e-9)
    np.testing.assert_array_equal(result.module.integers(raw), result.file.program.reference(raw))


@pytest.mark.parametrize("ridge", [None, 1e-6])
def test_validation_scores_are_out_of_sample(ridge):
    samples = generate_waves(60)
    assert np.mean(np.equal(*get_validation_classes(samples, ridge))) > 0.9
    shuffled = replace(samples, targets=np.random.default_rng(0).permutation(samples.targets))
    assert np.mean(np.equal(*get_validation_classes(shuffled, ridge))) < 0.55


def get_validation_classes(samples, ridge):
    validation = fit_small_model(samples, ridge=ridge).validation
    assert validation.scores.shape == (len(samples), 3)
    return validation.scores.argmax(1), validation.targets


@pytest.mark.parametrize("settings", [{}, {"tune": True, "leak": 1}, {"window": 10}])
def test_validation_keeps_each_group_in_one_fold(settings):
    rng = np.random.default_rng(0)
    recordings, classes = rng.normal(size=(24, 10, 2)).astype(np.float32), np.arange(24) % 2
    groups = np.arange(24).repeat(4)
    samples = Samples(list(recordings[groups]), classes[groups], ("a", "b"))

    def compute_accuracy(samples):
        validation = fit_small_model(samples, **settings).validation
        return np.mean(validation.scores.argmax(1) == validation.targets)

    assert compute_accuracy(samples) > 0.95
    assert compute_accuracy(replace(samples, groups=groups)) < 0.75
