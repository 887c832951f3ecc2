from pathlib import Path

import numpy as np
import pytest

from tests.cli.models import build_brightness_classifier


@pytest.mark.parametrize("model", ["brightness.hwrc", "brightness.onnx"])
def test_eval_and_run_give_same_results_for_hwrc_and_onnx_files(cli, model):
    cli.run("export brightness.hwrc --onnx -o brightness.onnx")
    result = cli.run_json(f"eval {model} --data images")
    assert (result["accuracy"], result["confusion"]) == (0.75, [[2, 1], [0, 1]])
    assert "75.00% accuracy" in cli.run(f"eval {model} --data images").stdout
    assert cli.run(f"run {model} images/left/3.png --scores").stdout.splitlines() == [
        "input,label,score left,score right",
        "images/left/3.png,right,0.0,6.25",
    ]


def test_eval_prints_rich_markup_in_labels_literally(cli):
    build_brightness_classifier(("[b]left", "right")).save("labels.hwrc")
    Path("images/left").rename("images/[b]left")
    assert "[b]left" in cli.run("eval labels.hwrc --data images").stdout


def test_eval_leaves_out_renamed_training_samples_unless_included(cli):
    rng = np.random.default_rng(0)
    for index in range(20):
        path = Path("motions", "ab"[index % 2], f"{index}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, rng.normal(index % 2, 1, (40, 2)), "%.3f", ",", header="x,y", comments="")
    assert "split " in cli.run("train --data motions --units 8 --no-tune -o m.hwrc").stdout
    for path in Path("motions").rglob("*.csv"):
        path.rename(path.with_stem(f"copy{path.stem}"))
    Path("motions").rename("renamed")
    result = cli.run_json("eval m.hwrc --data renamed")
    assert (result["scored"], result["left_out"]) == (4, 16)
    assert "16 left out" in cli.run("eval m.hwrc --data renamed").stdout
    assert cli.run_json("eval m.hwrc --data renamed --include-training")["scored"] == 20
