import sqlite3

import numpy as np
import pytest
import sqlalchemy

import hwrc
from hwrc.data import Dataset, Samples
from hwrc.data.tasks import narma10
from hwrc.errors import MissingDependencyError
from hwrc.studies.budget import Budget, parse_quantity
from hwrc.studies.search import BudgetSearch
from hwrc.studies.space import cap_units
from hwrc.targets.c.cores import CORES
from hwrc.targets.c.cortex_m import measure
from tests.toolchain import require_tool
from tests.training.series import generate_waves

SEARCH = "search --data task.csv --target y"


def record_points(monkeypatch, interrupted_trial=None):
    """Return a list that collects each evaluated point, and interrupt one trial if requested."""
    evaluate_point, points = BudgetSearch._evaluate_point, []

    def record_point(self, point, splits):
        points.append(point)
        if len(points) == interrupted_trial:
            raise KeyboardInterrupt
        return evaluate_point(self, point, splits)

    monkeypatch.setattr(BudgetSearch, "_evaluate_point", record_point)
    return points


def test_parse_quantity_applies_decimal_and_binary_suffixes():
    assert [parse_quantity(text, "bytes") for text in ("32kB", "2 KiB", "9")] == [32_000, 2048, 9]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{SEARCH} --flash 3kg", "cannot parse the limit '3kg'"),
        (f"{SEARCH} --storage nonsense", "cannot open the search's database"),
        ("search --data digits", "search takes series"),
        (f"{SEARCH} --macs 1 --trials 5", "The smallest model found is an esn of 4 units"),
    ],
)
def test_search_rejects_invalid_option_or_infeasible_budget(cli, command, message):
    result = cli.invoke(command)
    assert result.exit_code == 1
    assert message in result.stderr


def test_search_resumes_after_interrupt_and_reports_pareto_front(cli, monkeypatch):
    command = f"{SEARCH} --macs 400 --trials 7 -o m.hwrc"
    points = record_points(monkeypatch, interrupted_trial=3)
    assert cli.invoke(command).exit_code == 1
    result = cli.run_json(command)
    assert (result["trials"], len(points)) == (7, 8)
    assert points[2] in points[3:]
    assert hwrc.load("m.hwrc").footprint(1)["macs"] <= 400
    feasible_scores = [trial["validation"] for trial in result["tried"] if trial["macs"] <= 400]
    assert result["best"]["validation"] == min(feasible_scores)
    for trial in result["tried"]:
        assert any(
            other["macs"] <= trial["macs"] and other["validation"] <= trial["validation"]
            for other in result["front"]
        )
    assert np.all(np.diff([trial["validation"] for trial in result["front"]]) < 0)


def test_search_restarts_if_every_trial_failed(cli, monkeypatch):
    def raise_missing_dependency(*_):
        raise MissingDependencyError("a package is missing")

    command = f"{SEARCH} --units 8 --trials 2 -o m.hwrc"
    with monkeypatch.context() as patch:
        patch.setattr(BudgetSearch, "_evaluate_point", raise_missing_dependency)
        assert "every trial failed: a package" in cli.invoke(command).stderr
    assert len(cli.run_json(command)["tried"]) == 2


def test_cap_units_limits_feature_count_and_readout_bytes():
    point = {"units": 1000, "squares": True, "pooling": "mean,max", "readout_bits": 16}
    assert cap_units(point, narma10(10), {}, None)["units"] == 320
    assert cap_units(point, narma10(10), {}, 800)["units"] == 100


@pytest.mark.toolchain
def test_parallel_search_reports_costs_of_emulated_firmware(cli):
    for tool, package in CORES["cortex-m4"].required_tools.items():
        require_tool(tool, package)
    result = cli.run_json(f"{SEARCH} --flash 3kB --latency 1ms --trials 20 --workers 2 -o m.hwrc")
    firmware = measure(hwrc.load("m.hwrc").file, narma10(64).inputs[0][None])
    assert result["best"]["flash_bytes"] == firmware.flash_bytes <= 3000
    cycles_per_step = result["best"]["latency_ms"] * 64_000
    assert cycles_per_step == pytest.approx(1.8 * firmware.instructions / 64, rel=0.05)
    assert result["trials"] >= 20


def test_in_memory_storage_requires_single_worker(cli):
    command = f"{SEARCH} --units 8 --trials 2 --storage sqlite://"
    assert "Pareto front of 2 trials" in cli.run(command).stdout
    assert "cannot share a database in memory" in cli.invoke(command + " --workers 2").stderr


def test_search_keeps_completed_trials_when_database_is_full(cli, monkeypatch):
    command, points = f"{SEARCH} --macs 400 --trials 3 -o m.hwrc", record_points(monkeypatch)

    def fail_writes_of_second_trial(cursor, statement, *_):
        if len(points) == 2 and statement.startswith(("INSERT", "UPDATE")):
            raise sqlite3.OperationalError("database or disk is full")

    sqlalchemy.event.listen(sqlalchemy.Engine, "do_execute", fail_writes_of_second_trial)
    try:
        assert "(database or disk is full)" in cli.invoke(command).stderr
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "do_execute", fail_writes_of_second_trial)
    assert (cli.run_json(command)["trials"], len(points)) == (3, 4)


def test_search_on_few_series_averages_five_validation_splits():
    dataset = Dataset("small", generate_waves(15), generate_waves(3), "")
    search = BudgetSearch(dataset, Budget(), {"units": 8}, "sqlite://")
    _, report = search.find_best_model(1, trials=3)
    correct_counts = [15 * trial["validation"] for trial in report["tried"]]
    np.testing.assert_allclose(correct_counts, np.rint(correct_counts))
    assert any(round(count) % 5 for count in correct_counts)


def test_search_on_labelled_log_selects_calibrated_windowed_model():
    rng = np.random.default_rng(0)
    classes = np.arange(8000) // 500 % 2
    series = rng.normal(0.3 * classes)[:, None].astype(np.float32)
    log = Samples([series], [classes], ("still", "moving"), step_rate=50)
    fixed_settings = {"units": 8, "leak": 1.0, "time_scales": 1}
    search = BudgetSearch(Dataset("log", log, log, ""), Budget(), fixed_settings, "sqlite://")
    result, report = search.find_best_model(1, trials=2)
    assert [trial["settings"]["hop"] for trial in report["tried"]] == [
        result.file.program.window.hop,
        None,
    ]
    assert "probabilities" in result.file.program.named_outputs
