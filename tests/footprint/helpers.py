"""Short profiles and small models for the tests of `hwrc.footprint`."""

import numpy as np
import onnx.parser
from click.testing import CliRunner

from hwrc.cli import main
from hwrc.footprint.profile import profile
from hwrc.settings.profile import ProfileSettings

MARKUP_NAME = '=<script>$\\x$[b]"&'
"""A model name with the special characters of CSV formulas, HTML, mathtext and Rich."""


def run_short_profile(*paths, **settings):
    return profile(paths, ProfileSettings(seconds=0.01, **settings))


def run_profile_command(arguments):
    """Run `hwrc profile` with the space-separated `arguments`, and return its standard output."""
    command = ["profile", *arguments.split(), "--seconds", "0.01"]
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def save_matmul_graph(path, size):
    """Save a `size` × `size` float32 MatMul with batch size 1 and no hwrc metadata."""
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 13]> g (float[1, {size}] x) => (float[1, {size}] y)'
        "{y = MatMul(x, w)}"
    )
    weights = np.ones((size, size), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, path)
