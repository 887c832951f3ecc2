"""The settings of `vir-stream`, for the command line and for Python."""

from dataclasses import dataclass

from hwrc.errors import SettingsError
from hwrc.settings.fields import check_fields, define_setting
from hwrc.settings.presets import PORTABLE_WEIGHT_BITS
from hwrc.settings.windows import (
    Duration,
    check_duration,
    define_hop_setting,
    define_window_setting,
)


@dataclass(frozen=True)
class StreamSettings:
    """A field that is `None` gets a default from the training data."""

    model: str = define_setting("vir-stream", "A causal reservoir model.", choices=("vir-stream",))
    units: int = define_setting(48, "Units in the widest reservoir.", bounds=(4, 512))
    seed: int = define_setting(0, "Seed of the weights and the batches.", bounds=(0, 2**63 - 1))
    readout_bits: int = define_setting(
        PORTABLE_WEIGHT_BITS, "Bit width of the trained weights.", bounds=(2, 8)
    )
    recurrent: bool = define_setting(True, "Keep the reservoir's recurrent weights.")
    window: Duration = define_window_setting()
    hop: Duration = define_hop_setting()
    epochs: int | None = define_setting(None, "Float training epochs.", bounds=(1, 10**5))
    quantized_epochs: int | None = define_setting(
        None, "Quantization-aware epochs after the float epochs.", bounds=(0, 10**5)
    )
    batch_size: int | None = define_setting(None, "Windows per training step.", bounds=(2, 2**16))
    learning_rate: float = define_setting(
        0.02, "Peak learning rate of the weight matrices.", bounds=(0, 1e6)
    )
    validation: float | None = define_setting(
        None, "Fraction of the training data to hold out for calibration.", bounds=(0, 0.5)
    )

    def __post_init__(self) -> None:
        check_fields(self)
        for name, duration in {"window": self.window, "hop": self.hop}.items():
            check_duration(name, duration)
            SettingsError.require(
                duration is None or float(str(duration).rstrip("ms")),
                f"{name} must be positive for vir-stream, not {duration!r}; use the model esn for "
                "no window",
            )
