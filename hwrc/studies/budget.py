"""Limits on a model's flash, RAM, multiplications and latency on a Cortex-M4."""

import re
from dataclasses import asdict, dataclass

import numpy as np

from hwrc.errors import SettingsError
from hwrc.footprint.boards import estimate_seconds
from hwrc.program import ModelFile
from hwrc.program.cost import count_program
from hwrc.targets.c.cores import CORES
from hwrc.targets.c.cortex_m import measure
from hwrc.targets.c.estimate import estimate_memory
from hwrc.targets.tools import Dependencies

UNIT_FACTORS: dict[str, dict[str, float]] = {
    "bytes": {"": 1, "B": 1, "kB": 1e3, "KB": 1e3, "KiB": 2**10, "MB": 1e6, "MiB": 2**20},
    "count": {"": 1, "k": 1e3, "M": 1e6, "G": 1e9},
    "milliseconds": {"us": 1e-3, "µs": 1e-3, "ms": 1, "s": 1e3},
}
"""The factor of each suffix, by base unit."""

_CORE = CORES["cortex-m4"]
_MAX_EMULATED_PREDICTIONS = 64


def parse_quantity(text: str, base_unit: str) -> float:
    """Convert a positive quantity such as `32kB`, `1.5M` or `5ms` to `base_unit`."""
    factors = {suffix.lower(): factor for suffix, factor in UNIT_FACTORS[base_unit].items()}
    match = re.fullmatch(r"\s*(\d{1,15}\.?\d*|\.\d+)\s*(\w*)\s*", text)
    if not match or match[2].lower() not in factors or not float(match[1]):
        raise SettingsError(
            f"cannot parse the limit {text!r}; use a number above 0 with one of the suffixes "
            + ", ".join(filter(None, UNIT_FACTORS[base_unit]))
        )
    return float(match[1]) * factors[match[2].lower()]


@dataclass(frozen=True)
class Budget:
    """Upper limits. `macs` and `latency_ms` are per prediction: a step, a hop or a series."""

    flash_bytes: float | None = None
    ram_bytes: float | None = None
    macs: float | None = None
    latency_ms: float | None = None
    clock_mhz: float = 64

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            SettingsError.require(
                value is None or 0 < value < np.inf,
                f"{name} must be finite and above 0; got {value}",
            )
        if self.latency_ms:
            Dependencies(_CORE.required_tools).check_installed("--latency")

    @property
    def limits(self) -> dict[str, float]:
        """The limits that are set, by cost name."""
        return {
            name: limit for name, limit in asdict(self).items() if limit and name != "clock_mhz"
        }

    @property
    def is_emulated(self) -> bool:
        """Whether each model is built and run as firmware. If not, flash and RAM are estimates."""
        return bool(self.limits.keys() - {"macs"}) and _CORE.is_available

    def compute_utilization(self, costs: dict[str, float]) -> float:
        """Return the largest ratio of a cost to its limit. `costs` fit if it is at most 1."""
        return max((costs[name] / limit for name, limit in self.limits.items()), default=0.0)

    def measure_costs(self, file: ModelFile, series: np.ndarray) -> dict[str, float]:
        """Return the model's costs by name, for the typical input `series` `[time, channels]`."""
        window = file.program.window
        prediction_steps = (
            window.hop if window else 1 if file.program.result.is_series else len(series)
        )
        macs = count_program(file.program, prediction_steps).totals["macs"]
        if not self.is_emulated:
            estimate = estimate_memory(file.program)
            return {
                "flash_bytes": estimate.flash_bytes,
                "ram_bytes": estimate.ram_bytes,
                "macs": macs,
            }
        prediction_count = min(_MAX_EMULATED_PREDICTIONS, max(len(series) // prediction_steps, 1))
        raw = np.resize(series, (1, prediction_count * prediction_steps, series.shape[1]))
        firmware = measure(file, raw, _CORE)
        instructions = firmware.instructions / prediction_count
        return {
            "flash_bytes": firmware.flash_bytes,
            "ram_bytes": firmware.ram_bytes,
            "macs": macs,
            "latency_ms": 1000 * estimate_seconds(instructions, self.clock_mhz),
        }
