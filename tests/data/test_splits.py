from dataclasses import replace

import numpy as np
import pytest

from hwrc.data.arrays import images_from_arrays, series_from_arrays
from hwrc.data.splits import assign_folds, hold_out, split_samples
from hwrc.errors import DataError


def create_numbered_images(labels):
    return images_from_arrays(np.arange(len(labels)).reshape(-1, 1, 1), labels)


def test_hold_out_is_stratified_and_disjoint():
    labels = np.repeat([0, 1, 2], [100, 50, 1])
    train, holdout = hold_out(create_numbered_images(labels), 0.2, seed=3)
    assert np.bincount(holdout.targets, minlength=3).tolist() == [20, 10, 0]
    assert sorted([*train.inputs.ravel(), *holdout.inputs.ravel()]) == list(range(151))
    assert (labels[holdout.inputs.ravel()] == holdout.targets).all()


def test_hold_out_reaches_fraction_with_many_small_classes():
    train, holdout = hold_out(create_numbered_images(np.arange(100) // 2), 0.2)
    assert len(holdout) == 20
    assert len(set(train.targets)) == 50


def test_hold_out_is_determined_by_seed():
    samples = create_numbered_images(np.arange(100) % 2)
    first, repeated, other = (hold_out(samples, 0.2, s)[1].inputs.tobytes() for s in (1, 1, 2))
    assert first == repeated != other


def test_hold_out_takes_end_of_series_with_warmup():
    steps = np.arange(5000)
    train, holdout = hold_out(series_from_arrays(steps, -steps), 0.2)
    assert train.inputs[0].ravel().tolist() == list(range(4000))
    assert holdout.warmup_steps == 500
    assert holdout.inputs[0].ravel().tolist() == list(range(3500, 5000))
    assert (holdout.targets[0] == -holdout.inputs[0]).all()


def test_nested_hold_out_never_scores_warmup_steps():
    steps = np.arange(1000)
    _, holdout = hold_out(series_from_arrays(steps, steps), 0.2)
    train, nested_holdout = hold_out(holdout, 0.5)
    assert train.inputs[0][train.warmup_steps :].ravel().tolist() == list(range(800, 900))
    assert nested_holdout.inputs[0][nested_holdout.warmup_steps :].ravel().tolist() == list(
        range(900, 1000)
    )


@pytest.mark.parametrize(("count", "holdout_count", "holdout_steps"), [(2, 2, 10), (10, 2, 45)])
def test_hold_out_takes_whole_recordings_only_if_there_are_enough(
    count, holdout_count, holdout_steps
):
    x = np.arange(count * 50).reshape(count, 50, 1)
    _, holdout = hold_out(series_from_arrays(x, x), 0.2)
    assert (len(holdout), len(holdout.inputs[0]) - holdout.warmup_steps) == (
        holdout_count,
        holdout_steps,
    )


def test_hold_out_rejects_one_sample_per_class():
    with pytest.raises(DataError, match="at least two of a class"):
        hold_out(create_numbered_images([0, 1]), 0.2)


def test_exact_copies_stay_in_one_split():
    values = np.random.default_rng(0).permutation(np.arange(150) % 50)
    train, holdout, description = split_samples(
        images_from_arrays(values.reshape(-1, 1, 1), values % 2), 0.2
    )
    assert (len(train), len(holdout)) == (120, 30)
    assert not set(train.inputs.ravel()) & set(holdout.inputs.ravel())
    assert "100 exact copies" in description


def test_identical_samples_with_different_classes_log_warning(read_log):
    hold_out(images_from_arrays(np.reshape([0, 1, 2, 3, 1], (-1, 1, 1)), [0, 0, 1, 1, 1]), 0.2)
    assert "sample 1 and sample 4 are identical but differ in class" in read_log()


def create_windows(stride, is_shuffled=False, length=20):
    """Return windows of two recordings, one per class, in which every value is unique."""
    rng = np.random.default_rng(0)
    recordings = rng.permutation(2000).reshape(2, -1)
    x = np.lib.stride_tricks.sliding_window_view(recordings, length, axis=1)[:, ::stride]
    x, y = x.reshape(-1, length, 1), np.repeat([0, 1], x.shape[1])
    order = rng.permutation(len(x)) if is_shuffled else slice(None)
    return series_from_arrays(x[order], y[order], classes=True)


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize(("stride", "dropped_count"), [(1, 19), (10, 1), (15, 1), (20, 0)])
def test_overlapping_windows_share_no_step_across_the_split(stride, dropped_count, is_shuffled):
    samples = create_windows(stride, is_shuffled)
    train, holdout = hold_out(samples, 0.2)
    assert not set(np.ravel(train.inputs)) & set(np.ravel(holdout.inputs))
    assert len(holdout) == round(len(samples) / 5)
    assert len(train) == len(samples) - len(holdout) - 2 * dropped_count


def test_hold_out_rejects_windows_that_all_overlap_holdout():
    with pytest.raises(DataError, match="overlapping windows"):
        hold_out(create_windows(10, length=900), 0.2)


def test_zero_padding_is_not_detected_as_overlap():
    x = np.pad(np.random.default_rng(0).normal(size=(20, 10, 1)), [(0, 0), (8, 8), (0, 0)])
    assert "random" in split_samples(series_from_arrays(x, np.arange(20) % 2, classes=True), 0.2)[2]


def create_grouped_images(labels, groups):
    return replace(create_numbered_images(labels), groups=np.asarray(groups), group_name="subject")


def test_named_groups_stay_on_one_side_of_nested_splits():
    samples = create_grouped_images(np.arange(120) % 2, np.arange(120) // 20)
    train, holdout, description = split_samples(samples, 0.2)
    assert description == "2 of 6 subjects are held out"
    splits = *hold_out(train, 0.2), holdout
    assert [len(split) for split in splits] == [60, 20, 40]
    assert sum(len(set(split.groups)) for split in splits) == 6


def test_groups_of_one_class_are_held_out_per_class():
    groups = np.arange(180) // 10
    _, holdout = hold_out(create_grouped_images(groups % 6, groups), 0.2)
    assert holdout.count_classes().tolist() == [10] * 6


@pytest.mark.parametrize("seed", range(5))
def test_group_with_only_examples_of_class_stays_in_training(seed):
    labels = np.arange(50) % 2
    labels[:4] = 2
    train, _ = hold_out(create_grouped_images(labels, np.arange(50) // 10), 0.2, seed)
    assert train.count_classes()[2] == 4


def test_groups_that_equal_classes_fall_back_to_random_split():
    labels = np.arange(50) % 2
    samples = create_grouped_images(labels, labels)
    assert split_samples(samples, 0.2).description == "a random fifth is held out"
    assert assign_folds(samples, 5) is None


def test_hold_out_prefers_validation_split_of_data_set():
    samples = create_grouped_images(np.arange(50) % 2, np.arange(50) // 10)
    _, holdout = hold_out(replace(samples, is_validation=np.arange(50) >= 47), 0.2)
    assert holdout.inputs.ravel().tolist() == [47, 48, 49]


def test_assign_folds_keeps_groups_whole_and_balances_classes():
    groups = np.arange(200) // 10
    samples = create_grouped_images(groups // 10, groups)
    folds = assign_folds(samples, 5)
    assert len(set(zip(groups, folds, strict=True))) == 20
    assert np.bincount(2 * folds + samples.targets).tolist() == [20] * 10


def test_log_with_gaps_holds_out_last_fifth_of_its_steps():
    segments = np.split(np.arange(1000.0)[:, None], [50, 60, 300, 400, 900, 950])
    samples = replace(series_from_arrays(segments, segments), sources=("log.csv",) * 7)
    train, holdout = hold_out(samples, 0.2)
    assert np.concatenate(train.inputs).ravel().tolist() == list(range(800))
    assert [(x[0, 0], len(x)) for x in holdout.inputs] == [(800, 100), (900, 50), (950, 50)]
