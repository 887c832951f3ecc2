"""The settings of an ESN or an R²SP."""

from dataclasses import dataclass
from typing import Literal, get_args

from hwrc.errors import SettingsError
from hwrc.settings.fields import check_fields, define_setting
from hwrc.settings.windows import (
    check_duration,
    define_hop_setting,
    define_window_setting,
)

SIGNAL_MODELS = ("esn", "r2sp")
TOPOLOGIES = ("ring", "jumps", "sparse", "small-world", "vir", "sign", "hadamard")
STRUCTURES = ("dense", "sparse", "sign", "hadamard")
ACTIVATIONS = ("tanh", "saturate", "relu")
PoolKind = Literal["mean", "max", "last"]
POOLS: tuple[PoolKind, ...] = get_args(PoolKind)
STATIC_FIELDS = ("input_units", "state_units", "static_activation", "static_scaling")
"""The settings that apply only to R²SP."""

MAX_UNITS = MAX_FEATURES = MAX_CHANNELS = 8192
MAX_OUTPUTS = 2048


def check_pooling(pooling: str | None) -> None:
    """Raise `SettingsError` unless `pooling` is `None` or a comma-separated subset of `POOLS`."""
    SettingsError.require(
        pooling is None or set(str(pooling).split(",")) <= set(POOLS),
        f"pooling must be any of {', '.join(POOLS)}, joined by commas, not {pooling!r}",
    )


@dataclass(frozen=True)
class SignalSettings:
    """The requested settings. A field that is `None` is chosen from the training data."""

    model: str = define_setting("esn", "An echo state network, or R²SP.", choices=SIGNAL_MODELS)
    units: int | None = define_setting(
        None, "Total units, including static layers and stacks.", bounds=(1, MAX_UNITS)
    )
    seed: int = define_setting(0, "Seed of the fixed weights.", bounds=(0, 2**63 - 1))
    tune: bool = define_setting(True, "Choose the unset settings by cross-validation.")

    topology: str = define_setting("ring", "Structure of the recurrent matrix.", choices=TOPOLOGIES)
    connectivity: float = define_setting(
        0.1, "Fraction of non-zero weights in a sparse or small-world matrix.", bounds=(1e-6, 1)
    )
    spectral_radius: float | None = define_setting(
        None, "Largest absolute eigenvalue of the recurrent matrix.", bounds=(0, 16)
    )
    input_scaling: float | None = define_setting(
        None, "Standard deviation of a unit's weighted input.", bounds=(1e-4, 100)
    )
    scaling_octaves: int | None = define_setting(
        None, "Range of the units' input scalings, in octaves.", bounds=(0, 12)
    )
    fan_in: int | None = define_setting(
        None, "Input channels or bands per unit; 0 for all.", bounds=(0, MAX_CHANNELS)
    )
    bias_scaling: float | None = define_setting(
        None, "Maximum magnitude of the uniformly drawn biases.", bounds=(0, 16)
    )
    leak: float | None = define_setting(
        None, "Leak rate of the fastest units.", bounds=(1 / 256, 1)
    )
    time_scales: int | None = define_setting(
        None, "Number of distinct leak rates, each half of the previous one.", bounds=(1, 9)
    )
    activation: str | None = define_setting(
        None, "The reservoir's activation function.", choices=ACTIVATIONS
    )
    layers: int = define_setting(1, "Number of stacked reservoirs.", bounds=(1, 16))
    stack: str = define_setting(
        "series",
        "Whether a stacked reservoir reads the previous one or the input.",
        choices=("series", "parallel"),
    )

    input_units: int | None = define_setting(
        None, "R²SP: units of the static layer on the input.", bounds=(0, MAX_UNITS)
    )
    state_units: int | None = define_setting(
        None, "R²SP: units of the static layer on the reservoir.", bounds=(0, MAX_UNITS)
    )
    static_activation: str = define_setting(
        "tanh", "R²SP: the static layers' activation function.", choices=ACTIVATIONS
    )
    static_scaling: float | None = define_setting(
        None, "R²SP: standard deviation of a static unit's weighted input.", bounds=(1e-4, 100)
    )
    static_structure: str = define_setting(
        "hadamard", "R²SP: matrix type of the static layer on the reservoir.", choices=STRUCTURES
    )

    squares: bool | None = define_setting(None, "Add the squared states to the readout's features.")
    direct: bool | None = define_setting(None, "Add the input to the readout's features.")
    pooling: str | None = define_setting(
        None, "Over a series or window: any of mean, max and last, joined by commas."
    )
    window: str | int | None = define_window_setting()
    hop: str | int | None = define_hop_setting()
    front_end: str | None = define_setting(
        None,
        "Feature extraction before the reservoir.",
        choices=("none", "octaves", "filterbank", "lyon"),
    )
    washout: int | None = define_setting(
        None, "Leading steps of each series that the fit skips.", bounds=(0, 2**31)
    )
    ridge: float | None = define_setting(
        None, "Ridge constant, relative to the features' variance.", bounds=(0, 1e6)
    )
    prune: int | None = define_setting(
        None, "Prune the least useful units until this many remain.", bounds=(1, MAX_UNITS)
    )

    state_bits: int | None = define_setting(
        None, "Bit width of states and activations.", bounds=(2, 16)
    )
    readout_bits: int | None = define_setting(
        None, "Bit width of the readout's weights.", bounds=(1, 16)
    )
    weight_bits: int = define_setting(8, "Bit width of the fixed weights.", bounds=(1, 16))
    input_bits: int | None = define_setting(None, "Bit width of the input.", bounds=(2, 16))
    headroom: float | None = define_setting(
        None, "The input's full scale, relative to the training data's.", bounds=(2**-12, 2**12)
    )

    def __post_init__(self) -> None:
        check_fields(self)
        check_pooling(self.pooling)
        check_duration("window", self.window)
        check_duration("hop", self.hop)
        SettingsError.require(
            (self.prune or self.layers) >= self.layers,
            f"prune={self.prune} must be at least layers={self.layers}, as each keeps one unit",
        )
        SettingsError.require(
            self.has_static_layers or not (self.input_units or self.state_units),
            f"input_units and state_units apply only to the model r2sp, not to {self.model}; "
            "omit them or change the model",
        )

    @property
    def has_static_layers(self) -> bool:
        """Whether the model is an R²SP."""
        return self.model == "r2sp"


@dataclass(frozen=True, kw_only=True)
class ResolvedSignalSettings(SignalSettings):
    """`SignalSettings` after defaults are applied.

    These fields may still be `None`: `ridge`, which is cross-validated; `headroom`, which follows
    from the input width; `prune`; `pooling`, with per-step outputs; and `spectral_radius`, with an
    imported matrix that is not rescaled.
    """

    units: int
    input_scaling: float
    scaling_octaves: int
    fan_in: int
    bias_scaling: float
    leak: float
    time_scales: int
    activation: str
    input_units: int
    state_units: int
    static_scaling: float
    squares: bool
    direct: bool
    window: int
    """In input steps, like `hop`. Both are 0 for a model without windows."""
    hop: int
    front_end: str
    washout: int
    state_bits: int
    readout_bits: int
    input_bits: int
