"""The settings of the baseline `ds-cnn`."""

from dataclasses import dataclass

from hwrc.settings.fields import check_fields, define_setting

FRONT_END_PREFIX = "front_end/"
"""The start of the names of the front end's tensors in the baseline's ONNX files."""


@dataclass(frozen=True)
class DSCNNSettings:
    """A field that is `None` gets the default that `vir-stream` has on the same data."""

    model: str = define_setting("ds-cnn", "The keyword baseline.", choices=("ds-cnn",))
    seed: int = define_setting(0, "Seed of the weights and the batches.", bounds=(0, 2**63 - 1))
    epochs: int | None = define_setting(None, "Float training epochs.", bounds=(1, 10**5))
    batch_size: int | None = define_setting(None, "Windows per training step.", bounds=(2, 2**16))
    learning_rate: float = define_setting(
        0.02, "Peak learning rate of the weight matrices.", bounds=(0, 1e6)
    )

    def __post_init__(self) -> None:
        check_fields(self)
