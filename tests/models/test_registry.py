import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hwrc
from hwrc.data.tasks import narma10
from hwrc.errors import SettingsError
from hwrc.models import registry
from hwrc.models.registry import (
    MODEL_SPECS,
    check_model_options,
    create_settings,
    get_baseline_settings,
    get_help_sections,
    register_model,
)

TOY_SPEC = "tests.models.toy_model:ELMSpec"


def run_cli_with_toy_model(arguments, blocked_modules=()):
    """Run `hwrc` in a new process, as the options are derived when a command is first imported."""
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({blocked_modules!r})); "
        f"from hwrc.models.registry import register_model; register_model({TOY_SPEC!r}); "
        "from hwrc.cli import main; main()"
    )
    return subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        encoding="utf-8",
    )


@pytest.fixture
def parabola_path(tmp_path):
    u = np.random.default_rng(0).uniform(-1, 1, 500)
    path = tmp_path / "parabola.csv"
    np.savetxt(path, np.column_stack([u, u**2]), delimiter=",", header="u,y", comments="")
    return path


@pytest.fixture
def toy_registry(monkeypatch):
    monkeypatch.setattr(registry, "MODEL_SPECS", dict(MODEL_SPECS))
    register_model(TOY_SPEC)


def test_registered_model_trains_and_saves_through_train_command(parabola_path, tmp_path):
    output_path = tmp_path / "elm.hwrc"
    options = ["--target", "y", "--model", "elm", "--hidden-units", 12, "--json"]
    process = run_cli_with_toy_model(
        ["train", "--data", parabola_path, "-o", output_path, *options]
    )
    assert process.returncode == 0, process.stderr
    report = json.loads(process.stdout)
    assert report["model"] == "elm"
    assert max(report["float"]["nrmse"], report["integer"]["nrmse"]) < 0.05
    model = hwrc.load(output_path)
    assert model.settings["hidden_units"] == 12
    np.testing.assert_allclose(
        model.predict(np.array([[-0.5], [0.8]])), [[0.25], [0.64]], atol=0.02
    )


@pytest.mark.parametrize("command", ["train", "sweep"])
def test_help_lists_registered_model_and_settings_without_importing_numpy(command):
    process = run_cli_with_toy_model([command, "--help"], ("numpy", "torch"))
    assert process.returncode == 0, process.stderr
    assert "|elm]" in process.stdout
    assert "--hidden-units" in process.stdout


def test_invalid_setting_of_registered_model_is_rejected_without_importing_torch(parabola_path):
    options = ["--target", "y", "--model", "elm", "--hidden-units", 0]
    process = run_cli_with_toy_model(["train", "--data", parabola_path, *options], ("torch",))
    assert process.returncode == 1
    assert "hidden_units must be an integer from 1 to 1024, not 0" in process.stderr


@pytest.mark.usefixtures("toy_registry")
def test_registered_model_trains_through_python_api(parabola_path):
    model = hwrc.train(parabola_path, target=["y"], model="elm", hidden_units=12)
    assert model.name == "elm"
    assert model.test_scores["integer"]["nrmse"] < 0.05


@pytest.mark.usefixtures("toy_registry")
def test_help_sections_place_each_setting_under_its_first_model():
    sections = get_help_sections()
    assert "model" not in sections
    assert [sections[name] for name in ("seed", "epochs", "leak", "drift", "hidden_units")] == [
        "Most models",
        "Image models",
        "ESN and R²SP",
        "Physical reservoirs",
        "Extreme learning machine",
    ]


@pytest.mark.usefixtures("toy_registry")
def test_register_model_rejects_duplicate_name():
    with pytest.raises(SettingsError, match="'elm' is already used"):
        register_model(TOY_SPEC)


@pytest.mark.parametrize("name", MODEL_SPECS)
def test_create_settings_returns_settings_class_of_named_model(name):
    spec = MODEL_SPECS[name]
    settings = create_settings(spec.data_kind, {"model": name, "seed": 3})
    assert (type(settings), settings.model, settings.seed) == (spec.settings_class, name, 3)


def test_create_settings_selects_default_model_by_data_kind():
    assert [create_settings(kind, {}).model for kind in ("images", "series")] == ["vir-grid", "esn"]


def test_create_settings_rejects_model_for_other_data_kind():
    with pytest.raises(SettingsError, match="holds images, which the model esn does not take"):
        create_settings("images", {"model": "esn"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "lstm"}, "unknown model 'lstm'"),
        ({"model": "delay", "levels": 4}, "delay has no setting levels"),
        ({"noise": 0.1}, "for series: the default model, esn, has no setting noise"),
        ({"leak": 2}, "leak must be a number from"),
        ({"epochs": 0}, "epochs must be an integer from"),
        ({"leak": 0.5, "washout": 5, "epochs": 1}, "esn, has no setting epochs"),
    ],
)
def test_check_model_options_reports_error_of_each_data_kind(options, message):
    with pytest.raises(SettingsError, match=message):
        check_model_options(options)


def test_baseline_settings_expand_each_variant():
    baselines = get_baseline_settings()
    assert list(baselines) == ["vit-1", "vit-3", "vit-6", "vit-12", "resnet8", "ds-cnn"]
    assert (baselines["vit-6"].model, baselines["vit-6"].depth) == ("vit", 6)


@pytest.mark.usefixtures("toy_registry")
def test_select_settings_prefers_default_for_data_only_if_it_has_every_option(monkeypatch):
    monkeypatch.setattr(registry.MODEL_SPECS["elm"], "is_default_for", lambda samples: True)
    options = [{"seed": 1}, {"leak": 0.5}, {"model": "r2sp"}]
    models = [registry.select_settings(narma10(50), values).model for values in options]
    assert models == ["elm", "esn", "r2sp"]
