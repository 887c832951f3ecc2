"""A fixture for tests that run on emulated ARM64 cores."""

import pytest

from hwrc.errors import MissingDependencyError
from hwrc.targets.onnx.arm64 import CORES, INSTALL_COMMAND, get_python_command
from tests.toolchain import skip_or_fail_missing


def require_arm64_python(runtime):
    """Return the emulated Python's command. Skip the test without it, or fail in CI."""
    try:
        return get_python_command(runtime)
    except MissingDependencyError:
        return skip_or_fail_missing("the ARM64 Python", f"qemu-user, and run `{INSTALL_COMMAND}`")


@pytest.fixture(params=CORES)
def arm64_python(request):
    """Return the command that starts Python, once for each core."""
    return require_arm64_python(request.param)
