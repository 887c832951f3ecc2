from dataclasses import replace

import numpy as np
import pytest

from hwrc.data.tasks import narma10
from hwrc.settings.signals import SignalSettings
from hwrc.studies.subprograms import (
    FixedPointDynamics,
    UnroundedDynamics,
    extract_reservoir,
    list_reservoir_names,
)
from hwrc.training.signals import fit_signals
from tests.training.series import generate_waves


@pytest.mark.parametrize(
    "settings", [{"model": "r2sp", "squares": True}, {"layers": 2, "leak": 0.5}]
)
def test_extracted_reservoir_outputs_readout_features(settings):
    program = fit_signals(
        narma10(600), SignalSettings(units=24, tune=False, **settings)
    ).file.program
    inputs = np.random.default_rng(0).uniform(-1.7, 1.7, (1, 200, 1))
    subprogram = extract_reservoir(program, "reservoir")
    fixed_point = FixedPointDynamics(subprogram, 0.125)
    outputs, _ = fixed_point.advance(inputs)
    features = program.trace(subprogram.input.quantize(fixed_point.scale_inputs(inputs)))[0][-2]
    np.testing.assert_array_equal(outputs * 2**15, features)
    unrounded_outputs, _ = UnroundedDynamics(subprogram, 0.125).advance(inputs)
    np.testing.assert_allclose(unrounded_outputs, outputs, atol=5e-3)


@pytest.mark.parametrize("spectral_radius", [0, 0.9])
def test_list_reservoir_names_excludes_moving_averages_regardless_of_node_names(spectral_radius):
    settings = SignalSettings(
        units=8, front_end="octaves", spectral_radius=spectral_radius, tune=False
    )
    program = fit_signals(generate_waves(15), settings).file.program
    nodes = tuple(replace(node, name=f"renamed_{node.name}") for node in program.nodes)
    assert "renamed_means" in [node.name for node in nodes]
    assert list_reservoir_names(replace(program, nodes=nodes)) == ["renamed_reservoir"]
