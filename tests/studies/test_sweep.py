import csv
import errno
from pathlib import Path

import numpy as np
import pytest

from hwrc.models.registry import get_model_spec
from hwrc.settings.devices import CrossbarSettings
from hwrc.studies.sweep import parse_axis

DATA_OPTIONS = "--data task.csv --target y"


def test_sweep_reports_score_and_size_of_each_grid_point(cli):
    axes = "--vary state-bits=3,16 --vary squares=false,true"
    points = cli.run_json(f"sweep {DATA_OPTIONS} --units 20 {axes} --seeds 2 -o s.png")["points"]
    assert points[0]["mean"] > points[2]["mean"]
    assert points[0]["weight_bytes"] < points[1]["weight_bytes"] < points[3]["weight_bytes"]
    with Path("s.csv").open() as file:
        csv_scores = [float(row["nrmse"]) for row in csv.DictReader(file)]
    assert csv_scores == [run["score"] for point in points for run in point["runs"]]
    assert len(set(csv_scores)) == 8


@pytest.mark.parametrize("fit_on", ["device", "ideal"])
def test_yield_is_fraction_of_device_instances_that_meet_pass_mark(cli, fit_on):
    options = (
        f"--model crossbar --units 20 --programming-error 0.1 --fit-on {fit_on} {DATA_OPTIONS}"
    )
    (point,) = cli.run_json(f"sweep {options} --seeds 1 --devices 5 --pass-mark 0.7")["points"]
    scores = [run["score"] for run in point["runs"]]
    assert len(set(scores)) == 5
    assert point["yield"] == np.mean(np.less_equal(scores, 0.7))
    if fit_on == "device":
        assert cli.run_json(f"train {options} --instance 3")["integer"]["nrmse"] == scores[3]


def test_parse_axis_accepts_ranges_lists_and_none():
    assert parse_axis("adc-bits=4:8:2", CrossbarSettings) == ("adc_bits", [4, 6, 8])
    assert parse_axis("drift=0:0.3:0.1", CrossbarSettings)[1] == [0, 0.1, 0.2, 0.3]
    assert parse_axis("levels=8,none", CrossbarSettings)[1] == [8, None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vary levels=2,4", "cannot vary 'levels'"),
        ("--vary units=9:1", "first:last:step"),
        ("--vary state-bits=8,99", "from 2 to 16"),
        ("--vary units=8,9 --units 7", "both fixed and varied"),
        ("--devices 2", "the option is for delay, crossbar"),
        ("-o task.png", "task.csv"),
    ],
)
def test_sweep_rejects_invalid_option(cli, options, message):
    assert message in cli.expect_error(f"sweep {DATA_OPTIONS} {options}")


def test_sweep_resumes_after_interrupt_and_after_full_disk(cli, monkeypatch):
    command = f"sweep {DATA_OPTIONS} --vary units=8,9,10 --seeds 1 -o s.png"
    expected = cli.run_json(command)
    previous_csv = Path("s.csv").read_bytes()
    spec_class, fitted_units = type(get_model_spec("esn")), []
    fit_model = spec_class.fit_model

    def interrupt_second_fit(self, train, settings):
        fitted_units.append(settings.units)
        if len(fitted_units) == 2:
            raise KeyboardInterrupt
        return fit_model(self, train, settings)

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(spec_class, "fit_model", interrupt_second_fit)
    assert cli.invoke(command).exit_code == 1
    (journal_path,) = Path().glob(".*.sweep")
    journal_path.write_text(journal_path.read_text() + '\n{"truncated')
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", raise_disk_full)
        assert "free some space" in cli.invoke(command).stderr
    assert Path("s.csv").read_bytes() == previous_csv
    assert cli.run_json(command) == expected
    assert fitted_units == [8, 9, 9, 10]
    assert not journal_path.exists()
