import itertools
from dataclasses import replace

import numpy as np
import pytest

from hwrc.data import Samples, load_dataset
from hwrc.data.groups import assign_groups
from hwrc.errors import DataError, SettingsError
from tests.data.duplicates.helpers import draw_photo

NAMES = "ann", "bob", "cy", "di"


def create_samples(template):
    """Return 2 classes × 4 people × 3 takes, with paths from `template`, and each one's person."""
    cases = list(itertools.product(range(2), range(4), range(3)))
    sources = tuple(
        "/home/user1/"
        + template.format(c="ab"[c], name=NAMES[p], p=p, take=take, n=3 * p + take, id=4 * c + p)
        for c, p, take in cases
    )
    classes, people, _ = np.transpose(cases)
    pixels = np.arange(24, dtype=np.uint8).reshape(-1, 1, 1, 1)
    return Samples(pixels, classes, ("a", "b"), sources=sources), people


@pytest.mark.parametrize(
    ("template", "expected_name"),
    [
        ("{c}/{name}/{take}.png", "directory level 2"),
        ("{c}/{c}_{take}_{name}.png", "file name field 3"),
        ("{c}/{name}-{n}.png", "file name field 1"),
        ("{c}/session{take}/Subject_0{p}.png", "subject"),
        ("{c}/{c}_trial{take}_{name}.png", "file name field 3"),
        ("{c}/trial{take}_P{p}.png", "S or P number"),
    ],
)
def test_assign_groups_finds_person_in_path(template, expected_name):
    samples, people = create_samples(template)
    grouped = assign_groups(samples)
    assert (grouped.group_name, grouped.groups.tolist()) == (expected_name, people.tolist())


@pytest.mark.parametrize("prefix", ["stairs_up", "StairsUp_fast"])
def test_assign_groups_aligns_fields_of_file_names_with_different_field_counts(prefix):
    samples, people = create_samples("{c}/{c}_{name}_{take}.png")
    sources = tuple(source.replace("b/b_", f"stairs_up/{prefix}_") for source in samples.sources)
    samples = replace(samples, labels=("a", "stairs_up"), sources=sources)
    assert assign_groups(samples).groups.tolist() == people.tolist()


def test_assign_groups_finds_person_with_one_file_per_class():
    samples, people = create_samples("{c}/S0{p}_{c}.png")
    assert assign_groups(samples.take(range(0, 24, 3))).groups.tolist() == people[::3].tolist()


def test_assign_groups_finds_directories_of_logs_with_class_per_step():
    sources = tuple(f"logs/{name}/{take}.csv" for name in NAMES for take in range(3))
    inputs = list(np.random.default_rng(0).normal(size=(12, 10, 1)))
    samples = Samples(inputs, [np.arange(10) // 5] * 12, ("a", "b"), sources=sources)
    assert assign_groups(samples).groups.tolist() == np.repeat(range(4), 3).tolist()


def test_assign_groups_finds_patients_that_have_one_class_each():
    assert len(set(assign_groups(create_samples("{c}/patient{id}_{take}.png")[0]).groups)) == 8


@pytest.mark.parametrize("template", ["{c}/img_{n}.png", "{c}/{c}{name}/{n}.png", "{c}/{n}.png"])
def test_assign_groups_ignores_counters_and_names_within_one_class(template):
    assert assign_groups(create_samples(template)[0]).groups is None


def test_group_option_overrides_detection():
    samples, _ = create_samples("{c}/{name}/{take}.png")
    assert assign_groups(samples, r"(\d)\.png").groups.tolist() == [0, 1, 2] * 8
    assert assign_groups(samples, "none").groups is None


@pytest.mark.parametrize(
    ("group", "message"),
    [("speaker", "expected a column"), ("(", "expected a column"), ("/(ann)/", "not match .*bob")],
)
def test_group_option_that_selects_nothing_is_rejected(group, message):
    with pytest.raises(SettingsError, match=message):
        assign_groups(create_samples("{c}/{name}/{take}.png")[0], group)


def test_field_that_numbers_copies_is_no_group(tmp_path):
    for seed, quality in itertools.product(range(20), (80, 85, 90)):
        path = tmp_path / "ab"[seed % 2] / f"{seed}_{quality}.jpg"
        path.parent.mkdir(exist_ok=True)
        draw_photo(seed, 32).save(path, quality=quality)
    description = load_dataset(tmp_path).split_description
    assert description.endswith("has 4 distinct samples; no groups found")
    with pytest.raises(DataError, match="no group can be held out"):
        load_dataset(tmp_path, group=r"_(\d+)\.jpg")
