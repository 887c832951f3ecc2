from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hwrc.errors import DataError, ModelFileError, SettingsError, UnsupportedModelError
from hwrc.inference import Model
from hwrc.inference.adaptation import learn_examples, load_learned_state
from hwrc.program import ModelFile
from hwrc.program.adaptation.learned_state import encode_learned_state
from hwrc.program.outputs import select_outputs
from tests.program.adaptation.programs import KINDS, build_adaptable_model, build_anomaly_model
from tests.program.corruption import iterate_bit_flips


def compute_integers(file, inputs):
    return file.program.reference(np.array(inputs))


@pytest.mark.parametrize("kind", KINDS)
def test_learning_in_two_calls_and_a_saved_file_equals_one_call(kind, tmp_path):
    file, inputs, targets = build_adaptable_model(kind)
    learn_examples(file, inputs[:5], targets[:5]).save(tmp_path / "model.hwrc")
    resumed = learn_examples(ModelFile.load(tmp_path / "model.hwrc"), inputs[5:], targets[5:])
    expected = compute_integers(learn_examples(file, inputs, targets), inputs)
    np.testing.assert_array_equal(compute_integers(resumed, inputs), expected)
    assert expected.shape == compute_integers(file, inputs).shape
    assert not np.array_equal(expected, compute_integers(file, inputs))


def test_one_example_of_a_new_label_adds_its_class():
    file, inputs, _ = build_adaptable_model("pooled")
    adapted = learn_examples(file, inputs[:1], [7.0])
    assert adapted.program.output.labels == (*file.program.output.labels, "7")
    assert compute_integers(adapted, inputs[:1]).argmax() == 3


def test_regressor_follows_a_changed_gain_and_offset():
    file, inputs, targets = build_adaptable_model("regressor")

    def compute_error(model):
        values = model.program.output.dequantize(compute_integers(model, inputs[10:]))
        return np.abs(values - targets[10:]).mean()

    adapted = learn_examples(file, inputs[:10] * 20, targets[:10] * 20)
    assert compute_error(adapted) < compute_error(file) / 10


def test_anomaly_model_replaces_its_normal_and_keeps_its_threshold():
    file, (first, second), _ = build_anomaly_model()

    def compute_alarm_rate(model, series):
        return select_outputs(model.program, ["anomaly"])[0].reference(series[None]).mean()

    adapted = learn_examples(learn_examples(file, [first[:90] + 60], None), [first[90:] + 60], None)
    assert compute_alarm_rate(file, second + 60) > 0.95
    assert compute_alarm_rate(adapted, second + 60) < 0.05
    assert compute_alarm_rate(adapted, second) > 0.95


def test_adapted_anomaly_score_is_zero_where_the_factory_score_is():
    file, inputs, _ = build_anomaly_model()
    adapted = learn_examples(file, [inputs[0] + 60], None)
    assert not compute_integers(adapted, np.zeros((1, 9, 2))).any()
    assert not learn_examples(file, [np.zeros((9, 2))], None).program.adaptation.rule.counts.any()


def test_anomaly_model_rejects_series_shorter_than_its_window():
    file, inputs, _ = build_anomaly_model()
    with pytest.raises(DataError, match="5 steps, but one window needs 6"):
        learn_examples(file, [inputs[0], inputs[1][:5]], None)


def test_learned_state_round_trip_restores_added_classes():
    file, inputs, _ = build_adaptable_model("pooled")
    adapted = learn_examples(file, inputs[:2], ["class 1", "new"])
    restored = load_learned_state(file, encode_learned_state(adapted.program), ["new"])
    assert restored.program.output.labels == adapted.program.output.labels
    np.testing.assert_equal(compute_integers(restored, inputs), compute_integers(adapted, inputs))
    with pytest.raises(SettingsError, match="added 1 classes"):
        encode_learned_state(adapted.program, 0)


def test_load_rejects_corrupt_state_and_state_of_another_model():
    file = build_adaptable_model("pooled")[0]
    content = encode_learned_state(file.program)
    for corrupted in [b"", content[:-1], *iterate_bit_flips(content, 7)]:
        with pytest.raises(ModelFileError, match="checksum"):
            load_learned_state(file, bytes(corrupted), ())
    with pytest.raises(ModelFileError, match="another model"):
        load_learned_state(build_adaptable_model("windowed")[0], content, ())


@pytest.mark.parametrize(
    ("kind", "targets", "message"),
    [
        ("pooled", None, "y must give"),
        ("pooled", ["a"], "2 samples, but y has 1"),
        ("pooled", [np.nan, 1], "NaN or None"),
        ("regressor", np.zeros((2, 19, 3)), r"\[20, 3\]; got \[19, 3\]"),
        ("regressor", np.full((2, 20, 3), np.inf), "infinity"),
    ],
)
def test_learning_rejects_invalid_targets(kind, targets, message):
    file, inputs, _ = build_adaptable_model(kind)
    with pytest.raises(DataError, match=message):
        learn_examples(file, inputs[:2], targets)


def test_adapt_reads_a_series_of_labels_by_position():
    file, inputs, targets = build_adaptable_model("pooled")
    shuffled_index = pd.Series(targets, index=range(len(targets))[::-1])
    expected = Model(learn_examples(file, inputs, targets)).integers(inputs)
    np.testing.assert_equal(Model(file).adapt(inputs, shuffled_index).integers(inputs), expected)


def test_adapt_matches_target_columns_by_name():
    file, inputs, targets = build_adaptable_model("regressor")
    output = replace(file.program.output, names=("a", "b", "c"))
    model = Model(replace(file, program=replace(file.program, output=output)))
    frame = pd.DataFrame(targets[0], columns=output.names)[["c", "a", "b"]]
    expected = model.adapt(inputs[0], targets[0]).integers(inputs)
    np.testing.assert_equal(model.adapt(inputs[0], frame).integers(inputs), expected)


@pytest.mark.parametrize("y", ["ab", 3])
def test_adapt_rejects_one_target_for_several_samples(y):
    file, inputs, _ = build_adaptable_model("pooled")
    with pytest.raises(DataError, match="an entry for each"):
        Model(file).adapt(inputs[:2], y)


def test_evaluate_leaves_out_the_samples_that_were_adapted_on(tmp_path):
    file, inputs, targets = build_adaptable_model("pooled")
    np.savez(tmp_path / "data.npz", X=np.array(inputs), y=targets)
    result = Model(file).adapt(inputs[:5], targets[:5]).evaluate(tmp_path / "data.npz")
    assert (result["scored"], result["left_out"]) == (7, 5)


def test_model_without_statistics_asks_for_retraining():
    file, inputs, targets = build_adaptable_model("pooled")
    with pytest.raises(UnsupportedModelError, match="train it again"):
        learn_examples(ModelFile(replace(file.program, adaptation=None)), inputs, targets)
