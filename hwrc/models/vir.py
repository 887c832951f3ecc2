"""`vir`: the Vision Reservoir of Wei et al. (2021), which reads patches as one sequence."""

from typing import TYPE_CHECKING

from hwrc.models.image_spec import ImageModelSpec
from hwrc.settings.images import ImageSettings
from hwrc.settings.presets import PORTABLE_WEIGHT_BITS

if TYPE_CHECKING:
    from numpy.random import Generator

    from hwrc.nn.base import Layer
    from hwrc.nn.classifier import QuantClassifier
    from hwrc.nn.vir_layers import ReservoirFeatures
    from hwrc.program import ImageInput

# The paper's Table 1.
_UNITS, _SPECTRAL_RADIUS, _INPUT_CONNECTIVITY = 1000, 0.9, 0.05
# The paper does not state these widths. They give the parameter counts of its Table 3.
_WIDTH, _HIDDEN_WIDTH, _HEAD_WIDTH = 128, 1024, 112
_TOKEN_STD = 0.25
"""The initial standard deviation of a reservoir's input tokens."""


class ViRSpec(ImageModelSpec):
    """Patch coding (Eq. 8), reservoir cores in series or in parallel (Eqs. 9 to 15), and a head.

    With `readout="ridge"`, only a linear head on the pooled states is trained (Eq. 6).
    """

    name = "vir"
    learning_rate = 0.01

    def build_architecture(
        self, port: "ImageInput", class_count: int, settings: ImageSettings
    ) -> "QuantClassifier":
        import numpy as np

        from hwrc.nn.classifier import QuantClassifier
        from hwrc.nn.containers import Sequential
        from hwrc.nn.inputs import PixelInput
        from hwrc.nn.layout import Reshaping
        from hwrc.nn.linear import QuantLinear
        from hwrc.nn.patches import choose_token_patches
        from hwrc.nn.pooling import QuantMean
        from hwrc.nn.quantizers import ActivationQuantizer
        from hwrc.nn.vir_layers import TOKEN_FRACTION_BITS

        rng = np.random.default_rng(settings.seed)
        patches = choose_token_patches(port, settings.patch)
        grid = patches.infer_type([port.type])
        token_count = grid.size // grid.channels
        layers: dict[str, Layer] = {
            "patch_coding": QuantLinear(
                port.channels,
                _WIDTH,
                PORTABLE_WEIGHT_BITS,
                ActivationQuantizer(fraction_bits=TOKEN_FRACTION_BITS),
                norm_gain=_TOKEN_STD,
                patches=patches,
            ),
            "tokens": Reshaping(token_count, _WIDTH),
        }
        if settings.readout == "ridge":
            features, bits = _build_features(settings, rng), settings.resolved_readout_bits
            layers |= {"states": features, "pool": QuantMean(ActivationQuantizer())}
            for layer in layers.values():
                layer.requires_grad_(False)
            layers["head"] = QuantLinear(features.channels, class_count, bits, None)
        else:
            layers |= _build_cores(settings, rng) | _build_head(settings, token_count, class_count)
        return QuantClassifier(PixelInput(port), Sequential(**layers))


def _build_features(settings: ImageSettings, rng: "Generator") -> "ReservoirFeatures":
    """Return a reservoir with the fixed weights of Table 1, drawn from `rng`."""
    from hwrc.nn.vir_layers import ReservoirFeatures
    from hwrc.reservoirs import topologies

    units, gain = settings.units or _UNITS, (settings.input_scaling or 1.0) / _TOKEN_STD
    radius = _SPECTRAL_RADIUS if settings.spectral_radius is None else settings.spectral_radius
    input_matrix = topologies.build_projection(
        "sparse", (units, _WIDTH), gain, rng, connectivity=_INPUT_CONNECTIVITY, bits=7
    )
    recurrent_matrix = topologies.build_recurrent_matrix(
        "hadamard" if settings.hadamard else "vir", units, radius * settings.recurrent, rng
    )
    return ReservoirFeatures(input_matrix, recurrent_matrix, settings.noise)


def _build_cores(settings: ImageSettings, rng: "Generator") -> "dict[str, Layer]":
    """Return the stack of `settings.depth` cores: a reservoir, its readout and a residual block."""
    from torch.nn.functional import gelu

    from hwrc.nn.activations import LookupActivation, QuantLayerNorm
    from hwrc.nn.arithmetic import QuantSum
    from hwrc.nn.containers import Parallel, Residual, Sequential
    from hwrc.nn.linear import QuantBatchNorm, QuantLinear
    from hwrc.nn.quantizers import ActivationQuantizer
    from hwrc.nn.vir_layers import OUTPUT_FRACTION_BITS, TOKEN_FRACTION_BITS, OutputFeedback

    bits = settings.resolved_readout_bits
    layers: dict[str, Layer] = {}
    for number in range(1, settings.depth + 1):
        if number > 1 and settings.stack == "series":
            quantizer = ActivationQuantizer(fraction_bits=TOKEN_FRACTION_BITS)
            layers[f"core{number}_input"] = QuantBatchNorm(_WIDTH, quantizer, _TOKEN_STD)
        features = _build_features(settings, rng)
        quantizer = ActivationQuantizer(fraction_bits=OUTPUT_FRACTION_BITS)
        readout = QuantLinear(features.channels, _WIDTH, bits, quantizer, norm_gain=1.0)
        feedback = {"feedback": OutputFeedback(_WIDTH, bits)} if settings.feedback else {}
        feed_forward = Sequential(
            norm=QuantLayerNorm(),
            expand=QuantLinear(_WIDTH, _HIDDEN_WIDTH, bits, ActivationQuantizer()),
            gelu=LookupActivation(gelu),
            reduce=QuantLinear(_HIDDEN_WIDTH, _WIDTH, bits, ActivationQuantizer()),
        )
        block = Residual(feed_forward, QuantSum(ActivationQuantizer()))
        layers[f"core{number}"] = Sequential(
            states=features, readout=readout, **feedback, block=block
        )
    if settings.stack == "parallel" and settings.depth > 1:
        # The layer norm that follows makes this sum equivalent to the mean of Eq. 15.
        layers = {"parallel": Parallel(layers, QuantSum(ActivationQuantizer()))}
    return layers | {"norm": QuantLayerNorm()}


def _build_head(settings: ImageSettings, token_count: int, class_count: int) -> "dict[str, Layer]":
    """Return the layers from `[token_count, width]` to class scores."""
    from torch.nn.functional import gelu

    from hwrc.nn.activations import LookupActivation
    from hwrc.nn.layout import Reshaping
    from hwrc.nn.linear import QuantLinear
    from hwrc.nn.pooling import QuantMean
    from hwrc.nn.quantizers import ActivationQuantizer
    from hwrc.program.limits import MAX_ELEMENTS, check_limit

    bits = settings.resolved_readout_bits
    if settings.head == "flatten":
        size = token_count * _WIDTH
        check_limit(size * class_count, MAX_ELEMENTS, "weights in a flattened head")
        return {"flatten": Reshaping(size), "head": QuantLinear(size, class_count, bits, None)}
    return {
        "pool": QuantMean(ActivationQuantizer()),
        "hidden": QuantLinear(_WIDTH, _HEAD_WIDTH, bits, ActivationQuantizer()),
        "gelu": LookupActivation(gelu),
        "head": QuantLinear(_HEAD_WIDTH, class_count, bits, None),
    }
