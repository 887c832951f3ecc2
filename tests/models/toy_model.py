"""The example of adding a model: an extreme learning machine, which has one static layer."""

from dataclasses import dataclass

from hwrc.models.readout_spec import ReadoutModelSpec
from hwrc.settings.devices import ReadoutSettings
from hwrc.settings.fields import define_setting


@dataclass(frozen=True)
class ELMSettings(ReadoutSettings):
    model: str = "elm"
    hidden_units: int = define_setting(32, "ELM: units of the hidden layer.", bounds=(1, 1024))


class ELMSpec(ReadoutModelSpec[ELMSettings]):
    name = "elm"
    help_section = "Extreme learning machine"
    settings_class = ELMSettings

    def build_network(self, statistics, pool_ops, settings):
        import numpy as np

        from hwrc.nn.activations import BoundedActivation
        from hwrc.nn.fixed import FixedLinear, Projection
        from hwrc.nn.inputs import InputQuantizer
        from hwrc.nn.signal_network import SignalNetwork
        from hwrc.reservoirs.matrix import QuantMatrix

        port = statistics.build_input_port(settings.state_bits, headroom=1)
        rng = np.random.default_rng(settings.seed)
        weights = rng.uniform(-4, 4, (settings.hidden_units, port.channels))
        linear = FixedLinear(QuantMatrix.from_real(weights, 8), rng.uniform(-2, 2, len(weights)))
        layer = Projection(linear, BoundedActivation("tanh", settings.state_bits))
        return SignalNetwork(InputQuantizer(port), input_layer=layer, pools=pool_ops)
