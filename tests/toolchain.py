"""A missing external tool skips its tests locally, and fails them in CI."""

import importlib.util
import os
import shutil

import pytest


def skip_or_fail_missing(dependency, package):
    end_test = pytest.fail if os.environ.get("CI") else pytest.skip
    end_test(f"{dependency} is missing: install {package}")


def require_tool(tool, package):
    if shutil.which(tool) is None:
        skip_or_fail_missing(tool, package)


def require_module(module, package):
    if importlib.util.find_spec(module) is None:
        skip_or_fail_missing(module, package)


def require_dependencies(dependencies):
    if hint := dependencies.get_install_hint():
        skip_or_fail_missing("a dependency", hint)
