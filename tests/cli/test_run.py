import csv
from pathlib import Path

from tests.cli.models import build_brightness_classifier


def test_run_matches_columns_by_name(cli):
    cli.run("run integrator.hwrc steps.csv -o out/predictions.csv")
    assert Path("out/predictions.csv").read_text().splitlines() == [
        "input,step,a,b",
        "steps.csv,0,1.0,2.0",
        "steps.csv,1,0.5,1.0",
        "steps.csv,2,0.25,0.5",
    ]


def test_run_reports_count_of_clipped_inputs(cli):
    Path("out-of-range.csv").write_text("a,b\n1000,0\n-1000,127\n")
    assert "clipped 2 input values" in cli.run("run integrator.hwrc out-of-range.csv").stderr
    assert cli.run_json("run integrator.hwrc out-of-range.csv")["clipped"] == 2
    assert "clipped" not in cli.run("run integrator.hwrc steps.csv").stderr


def test_run_and_inspect_escape_formulas_and_control_characters_in_labels(cli):
    labels = '=SUM(1,2)\n"[red]x[/bold]\x1b[2J', "-1"
    build_brightness_classifier(labels).save("labels.hwrc")
    cli.run("run labels.hwrc images/left/1.png images/right/1.png -o out.csv")
    with Path("out.csv").open(newline="") as file:
        assert [row[1] for row in csv.reader(file)] == ["label", "'" + labels[0], "-1"]
    for command_line in ("run labels.hwrc images", "inspect labels.hwrc"):
        assert r"[red]x[/bold]\x1b[2J" in cli.run(command_line).stdout


def test_run_preserves_permissions_and_symlink_of_replaced_output(cli):
    Path("private.csv").write_text("input,existing")
    Path("private.csv").chmod(0o600)
    Path("latest.csv").symlink_to("private.csv")
    cli.run("run integrator.hwrc steps.csv -o latest.csv")
    assert Path("private.csv").read_text().startswith("input,step")
    assert Path("private.csv").stat().st_mode & 0o777 == 0o600


def test_run_numbers_steps_consecutively_across_blocks(cli):
    Path("long.csv").write_text("a,b\n" + "0,0\n" * 40_000 + "1,2\n")
    rows = cli.run_json("run integrator.hwrc long.csv")["rows"]
    assert [row[1] for row in rows] == list(range(40_001))
    assert rows[-2:] == [["long.csv", 39_999, 0, 0], ["long.csv", 40_000, 1, 2]]
