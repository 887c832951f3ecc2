"""The settings of an image model and of its training, for the command line and for Python."""

from dataclasses import dataclass, fields
from functools import partial

from hwrc.errors import SettingsError
from hwrc.settings.fields import check_fields, define_setting
from hwrc.settings.presets import PORTABLE_WEIGHT_BITS, PRESETS

_RESERVOIR_MODELS = ("vir-grid", "vir")
_MAX_GRID_UNITS = 1024
_MAX_RECURRENT_WEIGHTS = 4 * 4096**2

_define_reservoir_setting = partial(define_setting, models=_RESERVOIR_MODELS)
_define_sequence_setting = partial(define_setting, models=("vir", "vit"))
_define_vir_setting = partial(define_setting, models=("vir",))


@dataclass(frozen=True)
class ImageSettings:
    """A field that is `None` gets a default from the model and the training data.

    A field's `models` metadata lists the only models that accept a non-default value.
    """

    model: str = define_setting(
        "vir-grid",
        "A reservoir model, or a baseline.",
        choices=(*_RESERVOIR_MODELS, "vit", "resnet8"),
    )
    preset: str = define_setting(
        "default", "vir-grid: the model size.", choices=tuple(PRESETS), models=("vir-grid",)
    )
    units: int | None = _define_reservoir_setting(
        None, "Units in the widest reservoir.", bounds=(4, 4096)
    )
    seed: int = define_setting(
        0, "Seed of the weights and of the image order.", bounds=(0, 2**63 - 1)
    )
    readout_bits: int | None = _define_reservoir_setting(
        None, "Bit width of the trained weights.", bounds=(2, 8)
    )
    recurrent: bool = _define_reservoir_setting(
        True, "Images: keep the reservoir's recurrent weights."
    )
    depth: int = _define_sequence_setting(1, "vir and vit: number of layers.", bounds=(1, 32))
    patch: int | None = _define_sequence_setting(
        None, "vir and vit: patch size, in pixels.", bounds=(1, 256)
    )

    stack: str = _define_vir_setting(
        "series",
        "Whether each reservoir reads the previous reservoir or the input.",
        choices=("series", "parallel"),
    )
    spectral_radius: float | None = _define_vir_setting(
        None, "Largest absolute eigenvalue of the recurrent matrix.", bounds=(0, 16)
    )
    input_scaling: float | None = _define_vir_setting(
        None, "Standard deviation of each unit's input drive.", bounds=(1e-4, 100)
    )
    hadamard: bool = _define_vir_setting(
        False, "vir: use a Hadamard matrix instead of the paper's topology."
    )
    noise: float = _define_vir_setting(
        0.0, "vir: amplitude of uniform noise on the drive in training.", bounds=(0, 16)
    )
    feedback: bool = _define_vir_setting(True, "vir: feed the readout's previous output back.")
    head: str = _define_vir_setting(
        "mean", "vir: how the head reduces the tokens.", choices=("mean", "flatten")
    )
    readout: str = _define_vir_setting(
        "descent",
        "vir: train by gradient descent, or fit one linear readout by ridge regression.",
        choices=("descent", "ridge"),
    )

    epochs: int | None = define_setting(None, "Images: float training epochs.", bounds=(1, 10**5))
    quantized_epochs: int | None = _define_reservoir_setting(
        None, "Images: quantization-aware epochs after the float epochs.", bounds=(0, 10**5)
    )
    batch_size: int | None = define_setting(None, "Images per training step.", bounds=(2, 2**16))
    learning_rate: float | None = define_setting(
        None, "Images: peak learning rate of the weight matrices.", bounds=(0, 1e6)
    )
    flip: bool | None = define_setting(None, "Images: augment with horizontal flips.")
    validation: float | None = define_setting(
        None,
        "Fraction of the training data to hold out, to score each epoch and to calibrate.",
        bounds=(0, 0.5),
    )

    def __post_init__(self) -> None:
        check_fields(self)
        for field in fields(self):
            models = field.metadata.get("models", (self.model,))
            SettingsError.require(
                self.model in models or getattr(self, field.name) == field.default,
                f"{field.name} is a setting of {' and '.join(models)}, not of {self.model}; "
                "omit it or change the model",
            )
        SettingsError.require(
            self.model != "vir-grid" or (self.units or 0) <= _MAX_GRID_UNITS,
            f"units must be at most {_MAX_GRID_UNITS} for vir-grid, not {self.units}",
        )
        SettingsError.require(
            self.depth * (self.units or 0) ** 2 <= _MAX_RECURRENT_WEIGHTS,
            f"depth={self.depth} and units={self.units} exceed the limit of "
            f"{_MAX_RECURRENT_WEIGHTS:,} recurrent weights; reduce depth or units",
        )
        SettingsError.require(
            self.readout == "descent" or (self.depth, self.head) == (1, "mean"),
            f"readout='ridge' requires depth=1 and head='mean'; got depth={self.depth} and "
            f"head={self.head!r}",
        )

    @property
    def resolved_readout_bits(self) -> int:
        """`readout_bits`, or the preset's default if it is unset."""
        return self.readout_bits or (4 if self.preset == "micro" else PORTABLE_WEIGHT_BITS)

    @property
    def name(self) -> str:
        """The model's name in files and reports, such as `vit-3`."""
        return f"vit-{self.depth}" if self.model == "vit" else self.model
