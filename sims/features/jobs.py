"""Each feature as a command and as a Python call. Both run in the input directory of one size."""

import tempfile
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import hwrc
from hwrc.data import load_dataset
from hwrc.settings.profile import ProfileSettings
from sims.features.sizes import InputSize


class Job(NamedTuple):
    name: str
    size_parameter: str
    """The quantity that differs between the two sizes."""
    command: str | None
    """A format string over the fields of `InputSize`. Other jobs may read its `-o` file."""
    function: Callable[[InputSize], object] | None


def build_train_job(name, size_parameter, data, output=None, **options):
    flags = [
        f"--no-{key}" if value is False else f"--{key} {value}" for key, value in options.items()
    ]

    def train_model(size):
        size_values = {"{units}": size.units, "{image_units}": size.image_units}
        return hwrc.train(
            data, **{key: size_values.get(value, value) for key, value in options.items()}
        )

    command = f"train --data {data} {' '.join(flags)} -o {output or 'scratch.hwrc'}"
    is_baseline = options.get("model") in ("vit", "resnet8")
    return Job(f"train {name}", size_parameter, command, None if is_baseline else train_model)


def build_eval_job(model, data, size_parameter):
    command = f"eval {model} --data {data}"
    return Job(f"eval {model}", size_parameter, command, lambda _: hwrc.load(model).evaluate(data))


def build_run_job(model, data, size_parameter):
    command = f"run {model} {data} -o predictions.csv"
    return Job(f"run {model}", size_parameter, command, lambda _: hwrc.load(model).predict(data))


def build_export_job(model, size_parameter, flag, path):
    command = f"export {model} --{flag} -o {path}"
    return Job(f"export {path}", size_parameter, command, lambda _: hwrc.load(model).export(path))


def build_verify_job(model, size_parameter, path, data=None):
    command = f"verify {model} {path}" + f" --data {data}" * bool(data)
    return Job(
        f"verify {path}", size_parameter, command, lambda _: hwrc.load(model).verify(path, data)
    )


def build_profile_job(name, model, size_parameter, flags="", **settings):
    def profile_model(_):
        from hwrc.footprint.profile import profile

        return profile([model], ProfileSettings(**settings))

    return Job(f"profile {name}", size_parameter, f"profile {model} {flags}", profile_model)


def _load_forecast_dataset(path):
    return load_dataset(path, target="g", horizon=1)


def _generate_wave(size):
    return np.sin(np.arange(size.row_count) / 5) + np.sin(np.arange(size.row_count) / 7.3)


def fit_arrays(size):
    return hwrc.ESNRegressor(horizon=1).fit(_generate_wave(size))


def stream_steps(size):
    model, state = hwrc.load("table.hwrc"), None
    for step in np.random.default_rng(0).normal(20, 3, (size.row_count, model.input.channels)):
        _, state = model.stream(step, state)


def generate_series(size):
    model = hwrc.ESNRegressor(horizon=1, tune=False).fit(_generate_wave(size)[:2000]).model_
    return model.generate(_generate_wave(size)[:100], size.row_count)


def update_online_readout(_):
    from hwrc.training.online import OnlineReadout

    online, data = (
        OnlineReadout(hwrc.load("table.hwrc").file),
        _load_forecast_dataset("table.csv").train,
    )
    online.update(data.inputs[0], data.targets[0])
    return online.file()


def analyze_reservoir(_):
    from hwrc.studies.analysis import analyze_model

    return analyze_model(hwrc.load("wide.hwrc"))


def sweep_state_bits(_):
    from hwrc.studies.sweep import run_sweep

    data = _load_forecast_dataset("table.csv")
    return run_sweep(data.train, data.test, {}, {"state_bits": [8, 12, 16]}, seeds=2)


def search_settings(_):
    from hwrc.studies.budget import Budget
    from hwrc.studies.search import BudgetSearch

    with tempfile.TemporaryDirectory() as directory:
        storage = f"sqlite:///{directory}/search.db"
        return BudgetSearch(load_dataset("motions"), Budget(), {}, storage).find_best_model(
            10, trials=6
        )


def import_weights(_):
    data = _load_forecast_dataset("short.csv").train
    matrix = np.load("weights.npz")["recurrent"]
    regressor = hwrc.ESNRegressor(recurrent_matrix=matrix, tune=False)
    return regressor.fit(data.inputs[0], data.targets[0])


FORECAST_OPTIONS = {"target": "g", "horizon": 1}
FORECAST_FLAGS = "--target g --horizon 1"

JOBS = [
    Job("--help", "nothing", "--help", None),
    build_train_job("vir-grid", "photos", "photos", "photos.hwrc", epochs=2),
    build_train_job("vir", "photos", "photos", model="vir", units=100, patch=16, epochs=1),
    build_train_job("resnet8", "photos", "photos", model="resnet8", epochs=1),
    build_train_job(
        "vir-grid, wide", "image units", "few-photos", "deep.hwrc", units="{image_units}", epochs=2
    ),
    build_train_job("esn, classes", "recordings", "motions", "motions.hwrc"),
    build_train_job("esn, audio", "recordings", "sounds", "sounds.hwrc"),
    build_train_job("esn, forecast", "rows", "table.csv", "table.hwrc", **FORECAST_OPTIONS),
    build_train_job(
        "esn, wide",
        "units",
        "short.csv",
        "wide.hwrc",
        units="{units}",
        tune=False,
        **FORECAST_OPTIONS,
    ),
    build_train_job("r2sp", "rows", "table.csv", model="r2sp", **FORECAST_OPTIONS),
    build_train_job("delay", "rows", "table.csv", model="delay", **FORECAST_OPTIONS),
    build_train_job("crossbar", "rows", "table.csv", model="crossbar", **FORECAST_OPTIONS),
    Job("ESNRegressor.fit", "rows", None, fit_arrays),
    Job(
        "import",
        "units",
        f"import weights.npz --data short.csv {FORECAST_FLAGS} -o scratch.hwrc",
        import_weights,
    ),
    Job("OnlineReadout", "rows", None, update_online_readout),
    build_eval_job("photos.hwrc", "photos", "photos"),
    build_eval_job("motions.hwrc", "motions", "recordings"),
    build_eval_job("table.hwrc", "table.csv", "rows"),
    Job(
        "run, one photo",
        "image units",
        "run deep.hwrc photos/ant/0.jpg",
        lambda _: hwrc.load("deep.hwrc").predict("photos/ant/0.jpg"),
    ),
    build_run_job("photos.hwrc", "photos", "photos"),
    build_run_job("sounds.hwrc", "sounds", "recordings"),
    build_run_job("table.hwrc", "table.csv", "rows"),
    build_export_job("table.hwrc", "nothing", "onnx", "table.onnx"),
    build_run_job("table.onnx", "table.csv", "rows"),
    Job("stream, a step a call", "rows", None, stream_steps),
    Job("generate", "rows", None, generate_series),
    Job("inspect", "units", "inspect wide.hwrc", lambda _: hwrc.load("wide.hwrc").footprint()),
    build_export_job("deep.hwrc", "image units", "onnx", "deep.onnx"),
    build_export_job("deep.hwrc", "image units", "c", "deep.c"),
    build_export_job("wide.hwrc", "units", "onnx", "wide.onnx"),
    build_export_job("wide.hwrc", "units", "c", "wide.c"),
    build_export_job("wide.hwrc", "units", "verilog", "wide.v"),
    build_verify_job("table.hwrc", "rows", "table.onnx", "table.csv"),
    build_verify_job("deep.hwrc", "image units", "deep.onnx"),
    build_verify_job("deep.hwrc", "image units", "deep.c"),
    build_verify_job("wide.hwrc", "units", "wide.c"),
    build_verify_job("wide.hwrc", "units", "wide.v"),
    build_profile_job(
        "against vit-1", "deep.hwrc", "image units", "--against vit-1", against=("vit-1",)
    ),
    build_profile_job("on onnxruntime", "wide.hwrc", "units"),
    build_profile_job(
        "on cortex-m4", "wide.hwrc", "units", "--on cortex-m4", targets=("cortex-m4",)
    ),
    Job("analyze", "units", "analyze wide.hwrc -o analysis.png", analyze_reservoir),
    Job(
        "sweep, 6 fits",
        "rows",
        f"sweep --data table.csv {FORECAST_FLAGS} --vary state-bits=8,12,16 --seeds 2 -o sweep.png",
        sweep_state_bits,
    ),
    Job(
        "search, 6 trials",
        "recordings",
        "search --data motions --trials 6 -o scratch.hwrc",
        search_settings,
    ),
]
