"""The base class of a device that is defined by one node's equation, and a built-in example."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from hwrc.settings.devices import DeviceSettings, define_nonideality, register_device, reuse_setting
from hwrc.settings.fields import define_setting

if TYPE_CHECKING:
    import numpy as np

    from hwrc.reservoirs.physical.devices import PhysicalDevice


def define_parameter(default: float, help: str, bounds: tuple[float, float] = (-1e30, 1e30)) -> Any:
    """Return a node's parameter, which `spread` and `mismatch` vary from node to node."""
    return define_setting(default, help, bounds=bounds, is_node_parameter=True)


@dataclass(frozen=True)
class NodeDevice(DeviceSettings, ABC):
    """An array of `units` nodes that share one equation. The unit of time is one input step.

    Node i receives `drive = mask[i] · u + bias[i] + coupling × output[i − 1]`, where `u` is the
    standardized input. Inside the two methods, each `define_parameter` field is an array `[units]`.
    """

    initial_state: ClassVar[float | tuple[float, ...]] = 0.0
    """A node's state before the first input. A tuple gives it several variables."""

    units: int = reuse_setting("units", 100)
    input_scaling: float = reuse_setting("input_scaling", 0.5)
    bias_scaling: float = reuse_setting("bias_scaling", 0.5)
    coupling: float = define_setting(
        0.0, "Node arrays: gain from each node's output to the next node.", bounds=(-1e3, 1e3)
    )
    spread: float = define_setting(
        0.0, "Node arrays: designed log-normal spread of the nodes' parameters.", bounds=(0, 4)
    )
    mismatch: float | None = define_nonideality(
        "Node arrays: relative standard deviation of each parameter and mask value.", bounds=(0, 1)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._apply_defaults({"adc_range": 1.0})

    @abstractmethod
    def compute_next_state(self, x: Any, drive: "np.ndarray") -> Any:
        """Return the state after one step of `drive`, which is float64 `[batch, units]`.

        `x` has that shape too, after a leading axis of variables if `initial_state` is a tuple.
        """

    def read_output(self, x: Any) -> "np.ndarray":
        """Return each node's reading, `[batch, units]`. By default it is the first variable."""
        return x[0] if isinstance(self.initial_state, tuple) else x

    def build_device(self, input_full_scale: "np.ndarray") -> "PhysicalDevice":
        from hwrc.reservoirs.physical.node_array import NodeArray

        return NodeArray(self, input_full_scale)


@register_device("memristor")
class VolatileMemristor(NodeDevice):
    """Volatile memristors: `dx/dt = growth_rate × exp(drive) × (1 − x) − x / retention_time`.

    `x` is the conductance as a fraction of its range. It grows with the voltage, and relaxes.
    """

    growth_rate: float = define_parameter(
        0.2, "Memristor: the conductance's growth per step at zero drive.", (1e-9, 1e3)
    )
    retention_time: float = define_parameter(
        4.0, "Memristor: the conductance's decay time, in steps.", (1e-3, 1e9)
    )
    spread: float = reuse_setting("spread", 0.5, NodeDevice)

    def compute_next_state(self, x: Any, drive: "np.ndarray") -> Any:
        import numpy as np

        # The equation is linear in x, so this is its exact solution for a constant drive.
        growth = self.growth_rate * np.exp(np.minimum(drive, 50))
        rate = growth + 1 / self.retention_time
        return growth / rate + (x - growth / rate) * np.exp(-rate)
