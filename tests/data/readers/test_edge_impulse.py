import json

import numpy as np
import pytest

from hwrc.data import load_dataset
from hwrc.errors import DataError

NAMES = {"training": ["idle.1", "idle.2", "wave.1", "wave.2"], "testing": ["wave.3"]}


def write_export(directory, suffix):
    """Write the samples in `NAMES`, and return the values of each by its name."""
    rng, values = np.random.default_rng(0), {}
    for split, names in NAMES.items():
        (directory / split).mkdir()
        for name in names:
            rows = values[name] = rng.normal(size=(20, 2)).astype(np.float32).tolist()
            sensors = [{"name": axis, "units": "m/s2"} for axis in ("accX", "accY")]
            document = {"payload": {"interval_ms": 16, "sensors": sensors, "values": rows}}
            if suffix == "csv":
                lines = (f"{16 * i},{x},{y}\n" for i, (x, y) in enumerate(rows))
                content = ("timestamp,accX,accY\n" + "".join(lines)).encode()
            elif suffix == "cbor":
                content = pytest.importorskip("cbor2").dumps(document)
            else:
                content = json.dumps(document).encode()
            (directory / split / f"{name}.{suffix}").write_bytes(content)
    return values


@pytest.mark.parametrize("suffix", ["json", "cbor", "csv"])
def test_export_has_its_own_split_classes_and_values(suffix, tmp_path):
    values = write_export(tmp_path, suffix)
    dataset = load_dataset(tmp_path)
    assert (dataset.train.labels, dataset.train.channel_names) == (
        ("idle", "wave"),
        ("accX", "accY"),
    )
    assert (dataset.train.targets.tolist(), dataset.test.targets.tolist()) == ([0, 0, 1, 1], [1])
    assert dataset.train.step_rate == 62.5
    np.testing.assert_array_equal(dataset.test.inputs[0], values["wave.3"])


def test_label_list_overrides_file_names_and_must_cover_every_file(tmp_path):
    write_export(tmp_path, "json")
    entries = [
        {
            "path": f"{split}/{name}.json",
            "label": {"type": "label", "label": "up" if "1" in name else "down"},
        }
        for split, names in NAMES.items()
        for name in names
    ]
    (tmp_path / "info.labels").write_text(json.dumps({"version": 1, "files": entries}))
    train = load_dataset(tmp_path).train
    assert [train.labels[target] for target in train.targets] == ["up", "down", "up", "down"]
    entries[0]["label"] = {"type": "multi-label", "labels": []}
    (tmp_path / "info.labels").write_text(json.dumps({"version": 1, "files": entries}))
    with pytest.raises(DataError, match=r"no single label for .*idle\.1\.json"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([1, 2], "not an Edge Impulse sample"),
        ({"payload": {"sensors": [{"name": "a"}], "values": [[1, 2]]}}, "lists 1 sensors"),
        ({"payload": {"sensors": [{"name": "a"}], "values": [[1], []]}}, "cannot read"),
    ],
)
def test_other_json_is_rejected(document, message, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(document))
    with pytest.raises(DataError, match=message):
        load_dataset(tmp_path / "a.json", horizon=1)
