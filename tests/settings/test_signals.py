from dataclasses import FrozenInstanceError, asdict

import numpy as np
import pytest

from hwrc.data.tasks import narma10
from hwrc.errors import SettingsError
from hwrc.settings.signals import ResolvedSignalSettings, SignalSettings
from hwrc.training.signals import resolve_signal_settings
from tests.training.series import generate_tones, generate_waves


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": 0}, "units must be an integer from 1 to 8192, not 0"),
        ({"units": 2.5}, "units must be an integer from 1 to 8192, not 2.5"),
        ({"leak": np.nan}, "leak must be a number from .* to 1, not nan"),
        ({"topology": "star"}, "topology must be one of ring, .*, not 'star'"),
        ({"pooling": "sum"}, "pooling must be any of mean, max, last.*not 'sum'"),
        ({"state_units": 3}, "state_units apply only to the model r2sp, not to esn"),
        ({"layers": 3, "prune": 2}, "prune=2 must be at least layers=3"),
    ],
)
def test_invalid_setting_error_names_parameter_and_value(options, message):
    with pytest.raises(SettingsError, match=message):
        SignalSettings(**options)


@pytest.mark.parametrize("model", ["esn", "r2sp"])
@pytest.mark.parametrize("samples", [narma10(200), generate_waves(), generate_tones()])
def test_resolved_settings_are_frozen_and_set_every_required_field(samples, model):
    resolved = resolve_signal_settings(samples, SignalSettings(model))
    assert isinstance(resolved, ResolvedSignalSettings)
    unset = {name for name, value in asdict(resolved).items() if value is None}
    assert unset - {"pooling"} == {"ridge", "headroom", "prune"}
    assert ("pooling" in unset) == samples.has_step_targets
    with pytest.raises(FrozenInstanceError):
        resolved.units = 1
