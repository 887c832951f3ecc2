from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import hwrc
from hwrc.errors import DataError, SettingsError
from hwrc.tasks.anomaly import compute_auc, compute_f1
from tests.training.anomaly.machines import fit_machine_model, simulate_machine


@pytest.fixture(autouse=True)
def _change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_log(path, series, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame = pd.DataFrame(series, columns=["vibration", "pressure", "temperature"])
    frame.assign(**columns).to_csv(path, index=False)


def test_metrics_match_scikit_learn_with_tied_scores():
    rng = np.random.default_rng(0)
    targets = rng.integers(2, size=(200, 1))
    scores = (rng.integers(4, size=(200, 1)) + targets) / 3
    assert compute_auc(scores, targets) == pytest.approx(roc_auc_score(targets, scores))
    assert compute_f1(scores, targets) == pytest.approx(f1_score(targets, scores >= 1))


def test_unlabelled_directory_trains_and_labelled_directory_scores():
    for seed in range(10):
        write_log(f"machine/{seed}.csv", simulate_machine(300, seed))
        write_log(f"labelled/normal/{seed}.csv", simulate_machine(300, 10 + seed))
        write_log(f"labelled/leak/{seed}.csv", simulate_machine(300, 20 + seed, pressure=4.5))
    model = hwrc.train("machine", task="anomaly")
    assert list(model.test_scores["integer"]) == ["false_alarm_rate"]
    model.export("model.onnx")
    for predictor in (model, hwrc.load("model.onnx")):
        result = predictor.evaluate("labelled")
        assert (result["auc"], result["scored"]) == (1, 20)
        assert result["f1"] > 0.9
        assert result["false_alarm_rate"] <= 0.2
    assert model.evaluate("machine")["left_out"] == 8
    assert model.predict("labelled/leak").tolist() == [1] * 10


def test_anomalous_recordings_are_tested_and_never_trained_on():
    write_log("data/normal_1.csv", simulate_machine(2000))
    write_log("data/abnormal_1.csv", simulate_machine(2000, 1, amplitude=2))
    scores = hwrc.train("data", task="anomaly").test_scores["integer"]
    assert scores["f1"] > 0.95


def test_anomaly_column_labels_steps_and_is_no_input():
    series = np.vstack([simulate_machine(2500), simulate_machine(600, 1, amplitude=0)])
    write_log("log.csv", series, anomaly=np.arange(3100) >= 2500)
    model = hwrc.train("log.csv", task="anomaly")
    assert model.input.names == ("vibration", "pressure", "temperature")
    assert model.test_scores["integer"]["auc"] > 0.95
    assert model.evaluate("log.csv")["f1"] == model.test_scores["integer"]["f1"]


def test_eval_leaves_out_training_part_of_split_recordings():
    for seed in range(2):
        write_log(f"normal/{seed}.csv", simulate_machine(1500, seed))
    model = hwrc.train("normal", model="anomaly")
    assert model.evaluate("normal")["left_out"] == 2400
    assert [len(x) for x in model.load_test("normal/0.csv").inputs] == [300]


@pytest.mark.parametrize(
    ("root", "targets_by_path"),
    [
        ("data", {"fault/high_load": 1, "fault/normal_load": 1, "normal/run": 0}),
        ("data", {"imbalance/a": 1, "no_fault/a": 0}),
        ("data", {"anomaly-free/a": 0, "not_ok/a": 1}),
        ("faults", {"a": 1, "b": 1}),
        ("data", {"fast/a": 0, "slow/a": 0}),
    ],
)
def test_outermost_informative_name_labels_recording(root, targets_by_path):
    for seed, path in enumerate(targets_by_path):
        write_log(f"{root}/{path}.csv", simulate_machine(200, seed))
    samples = fit_machine_model().load_test(root)
    assert samples.targets[:, 0].tolist() == list(targets_by_path.values())


def test_train_rejects_data_without_normal_and_settings_of_other_models():
    write_log("faults/abnormal_1.csv", simulate_machine(500))
    with pytest.raises(DataError, match="no normal data"):
        hwrc.train("faults", task="anomaly")
    write_log("log.csv", simulate_machine(500))
    with pytest.raises(SettingsError, match="anomaly"):
        hwrc.train("log.csv", task="anomaly", units=20)
    with pytest.raises(SettingsError, match="horizon"):
        hwrc.train("log.csv", task="anomaly", horizon=1)
