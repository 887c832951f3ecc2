import pytest

from tests.toolchain import require_module


@pytest.fixture(autouse=True)
def require_amaranth():
    require_module("amaranth", ".[verilog]")
