"""`Model.stream` and `Model.generate` report clipped input, as `predict` does."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import hwrc
from hwrc.inference import Model
from tests.cli.models import build_leaky_integrator


@pytest.mark.parametrize("name", ["esn", "esn-classifier", "crossbar"])
@pytest.mark.parametrize("steps", [1, 5])
def test_stream_warns_with_clipped_count_at_callers_line(name, steps):
    model = hwrc.load(Path(__file__).parents[1] / "version_1" / f"{name}.hwrc")
    chunk = np.tile(model.input.offset, (steps, 1))
    with warnings.catch_warnings(action="error"):
        _, state = model.stream(chunk)
    chunk[:, 0] = 1e9
    with pytest.warns(hwrc.ClippedInputWarning, match=f"clipped {steps} input value") as caught:
        model.stream(chunk, state)
    assert [warning.filename for warning in caught] == [__file__]


def test_generate_warns_once_with_total_clipped_count():
    with pytest.warns(hwrc.ClippedInputWarning, match="clipped 2 input values") as caught:
        Model(build_leaky_integrator()).generate([[1e6, 0], [-1e6, 0]], steps=3)
    assert [warning.filename for warning in caught] == [__file__]
