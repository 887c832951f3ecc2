"""Construction of any registered image model, from its settings or from a model file."""

from typing import TYPE_CHECKING

from hwrc.errors import SettingsError, UnsupportedModelError
from hwrc.models.image_spec import ImageModelSpec
from hwrc.models.registry import get_model_spec
from hwrc.program import ImageInput, ModelFile
from hwrc.settings.images import ImageSettings

if TYPE_CHECKING:
    from torch import nn


def get_image_model_spec(name: str) -> ImageModelSpec:
    """Return the spec of the model `name`, or raise `SettingsError` if it takes no images."""
    spec = get_model_spec(name)
    if not isinstance(spec, ImageModelSpec):
        raise SettingsError(f"the model {name} takes {spec.data_kind}; use an image model")
    return spec


def build_image_model(port: ImageInput, class_count: int, settings: ImageSettings) -> "nn.Module":
    """Return the untrained float module of `settings.model`."""
    return get_image_model_spec(settings.model).build_module(port, class_count, settings)


def restore_float_model(file: ModelFile) -> "nn.Module":
    """Return the float module from which the image model in `file` was quantized."""
    from hwrc.nn.classifier import QuantClassifier
    from hwrc.nn.serialization import load_float_weights

    port = file.program.input
    if not isinstance(port, ImageInput) or not file.float_weights:
        raise UnsupportedModelError(
            f"the {file.name} file holds no float image model; use an image model from `hwrc train`"
        )
    spec = get_image_model_spec(file.name)
    model = spec.build_module(
        port, file.program.output.channels, spec.parse_settings(file.settings)
    )
    assert isinstance(model, QuantClassifier)
    load_float_weights(model.get_serialized_members(), file.float_weights)
    return model.eval()
