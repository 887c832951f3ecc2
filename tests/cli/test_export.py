import os
from pathlib import Path

from tests.cli.models import build_brightness_classifier


def test_export_defaults_to_newest_model_and_unused_output_name(cli):
    assert "runs/ has no .hwrc file" in cli.expect_error("export --onnx")
    for age, name in enumerate(["new", "old"]):
        build_brightness_classifier().save(f"runs/{name}.hwrc")
        os.utime(f"runs/{name}.hwrc", (1000 - age, 1000 - age))
    assert "runs/new.hwrc" in cli.run("export --onnx").stderr
    assert cli.run_json("export --onnx")["paths"] == ["runs/new-2.onnx"]
    Path("runs/new.h").write_text("existing")
    assert cli.run_json("export --c")["paths"] == ["runs/new-2.h", "runs/new-2.c"]
