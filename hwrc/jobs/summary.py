"""The summary of a data set that is logged before training."""

from hwrc.data.samples import Dataset, Samples
from hwrc.escaping import escape_control_characters
from hwrc.progress import log_info
from hwrc.tasks import get_task
from hwrc.tasks.base import format_name_list
from hwrc.text import format_count


def log_dataset_summary(dataset: Dataset) -> None:
    """Log the sizes, inputs, targets and split of `dataset`, so that a misread shows early."""
    train = dataset.train
    channels = format_count(train.channel_count, "channel") + format_name_list(train.channel_names)
    targets = get_task(train).describe_targets(train)
    horizon = f", {format_count(train.horizon, 'step')} ahead" * bool(train.horizon)
    lines = [
        f"Read {dataset.name}: {_format_size(train)} to train on, "
        f"{_format_size(dataset.test)} to test on",
        f"  Input:  {_format_input_shape(train)}, {channels}",
        f"  Output: {targets} per {'step' if train.has_step_targets else 'sample'}{horizon}",
        f"  Split:  {dataset.split_description}",
    ]
    for line in lines:
        log_info(escape_control_characters(line))


def _format_input_shape(samples: Samples) -> str:
    if samples.kind == "images":
        return "Images of {} × {} pixels".format(*samples.inputs[0].shape)
    lengths = sorted({min(map(len, samples.inputs)), max(map(len, samples.inputs))})
    rate = f" at {samples.sample_rate:,} Hz" * bool(samples.sample_rate)
    return f"Series of {' to '.join(f'{length:,}' for length in lengths)} steps{rate}"


def _format_size(samples: Samples) -> str:
    if samples.has_step_targets:
        return format_count(sum(len(x) - samples.warmup_steps for x in samples.inputs), "step")
    if samples.kind == "images":
        return format_count(len(samples), "image")
    return format_count(len(samples), "series", "series")
