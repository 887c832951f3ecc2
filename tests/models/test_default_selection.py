import numpy as np
import pytest

from hwrc.data import Samples
from hwrc.errors import SettingsError
from hwrc.models.registry import MODEL_SPECS, select_settings

CLIPS = Samples([np.zeros((10, 1), np.float32)] * 2, np.arange(2), ("a", "b"), sample_rate=16000)


@pytest.fixture(autouse=True)
def prefer_vir_stream(monkeypatch):
    monkeypatch.setattr(MODEL_SPECS["vir-stream"], "is_default_for", lambda samples: True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"units": 32}, "vir-stream"), ({"units": 1000}, "esn"), ({"readout_bits": 16}, "esn")],
)
def test_value_that_only_esn_accepts_selects_esn(options, expected):
    assert select_settings(CLIPS, options).model == expected


def test_invalid_value_of_a_setting_that_esn_lacks_keeps_its_own_error():
    with pytest.raises(SettingsError, match="epochs must be"):
        select_settings(CLIPS, {"epochs": -1})
