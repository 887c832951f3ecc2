"""The settings of the anomaly detector."""

from dataclasses import dataclass

from hwrc.settings.fields import check_fields, define_setting
from hwrc.settings.windows import (
    Duration,
    check_duration,
    define_hop_setting,
    define_window_setting,
)

MAX_MODES = 16


@dataclass(frozen=True)
class AnomalySettings:
    """The requested settings. A field that is `None` is chosen from the training data."""

    model: str = define_setting("anomaly", "A detector of anomalies.", choices=("anomaly",))
    seed: int = define_setting(0, "Seed of the clustering into modes.", bounds=(0, 2**32 - 1))
    window: Duration = define_window_setting()
    hop: Duration = define_hop_setting()
    false_alarm_rate: float = define_setting(
        0.01, "Fraction of normal windows that may raise an alarm.", bounds=(1e-9, 0.5)
    )
    modes: int | None = define_setting(
        None, "Number of distinct normal operating modes.", bounds=(1, MAX_MODES)
    )
    bands: int | None = define_setting(
        None, "Filter bank bands per channel, for vibration and audio; 0 for none.", bounds=(0, 64)
    )

    def __post_init__(self) -> None:
        check_fields(self)
        check_duration("window", self.window)
        check_duration("hop", self.hop)
