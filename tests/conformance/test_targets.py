"""Every registered target, with each export option, computes the reference's integers."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import given, settings

from hwrc.errors import UnsupportedModelError
from hwrc.program import ModelFile
from hwrc.targets.base import Target
from hwrc.targets.registry import get_targets
from tests.conformance.cases import CASES
from tests.conformance.strategies import random_cases
from tests.targets.verilog.helpers import assert_lint_clean
from tests.toolchain import skip_or_fail_missing

MAX_STEPS = {"verilog": 60}
"""Limits the series length for a target that is slow to run."""

SOURCE_CHECKS = {"verilog": assert_lint_clean}
"""Further checks of a target's files, which reuse the export under test."""


@dataclass(repr=False)
class ExportVariant:
    target: Target
    options: dict = field(default_factory=dict)

    def __repr__(self):
        return "-".join([self.target.name, *(f"{k}={v}" for k, v in self.options.items())])

    @property
    def marks(self):
        return [pytest.mark.toolchain] if self.target.dependencies.tools else []

    def supports_case(self, case):
        try:
            self.target.check_program(case.program, **self.options)
        except UnsupportedModelError:
            return False
        return True

    def assert_exact(self, case, directory):
        target, program = self.target, case.program
        if hint := target.dependencies.get_install_hint():
            skip_or_fail_missing(f"a dependency of {target.name}", f"it: {hint}")
        path = directory / f"model{target.suffixes[0]}"
        assert path in target.export_model(ModelFile(program), path, **self.options)
        raw = case.raw[:, : MAX_STEPS.get(target.name)]
        actual = target.run_export(path, program, raw)
        np.testing.assert_array_equal(actual, program.reference(raw), case.name, strict=True)
        if check_source := SOURCE_CHECKS.get(target.name):
            check_source(path)


def list_variants(target):
    """Return the default export of `target`, and one for each other value of each option."""
    return (
        [ExportVariant(target)]
        + [
            ExportVariant(target, {option.name: value})
            for option in target.options
            if option.name
            != "adapt"  # It needs fitted statistics, and test_adaptation.py covers it.
            for value in option.choices[1:] or [True]
        ]
    )


VARIANTS = [variant for target in get_targets().values() for variant in list_variants(target)]


@pytest.mark.parametrize("variant", VARIANTS, ids=repr)
def test_target_supports_some_case(variant):
    """The tests below omit unsupported cases, so they would pass if the target rejected all."""
    assert any(map(variant.supports_case, CASES))


@pytest.mark.parametrize(
    ("variant", "case"),
    [
        pytest.param(variant, case, marks=variant.marks)
        for variant in VARIANTS
        for case in filter(variant.supports_case, CASES)
    ],
    ids=repr,
)
def test_export_matches_reference(variant, case, tmp_path):
    variant.assert_exact(case, tmp_path)


@pytest.mark.parametrize("variant", [pytest.param(v, marks=v.marks) for v in VARIANTS], ids=repr)
def test_export_matches_reference_on_random_programs(variant, tmp_path_factory):
    @settings(max_examples=12)
    @given(random_cases().filter(variant.supports_case))
    def assert_case_exact(case):
        variant.assert_exact(case, tmp_path_factory.mktemp("export"))

    assert_case_exact()
