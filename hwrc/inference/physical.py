"""The model of a simulated physical reservoir and its integer readout."""

from functools import cached_property
from pathlib import Path
from typing import Any

from hwrc.data.samples import Samples
from hwrc.inference.inputs import Predictions
from hwrc.inference.integer import Model
from hwrc.program import ModelFile
from hwrc.progress import log_info


class PhysicalModel(Model):
    """A float device simulation followed by an integer readout. Exports omit the device."""

    def __init__(self, file: ModelFile) -> None:
        from hwrc.reservoirs.physical.front_ends import FloatFrontEnd

        super().__init__(file)
        self.front_end = FloatFrontEnd.from_file(file)
        self.input = self.front_end.port

    @cached_property
    def _simulator(self) -> Any:
        from hwrc.reservoirs.physical.front_ends import FrontEndPipeline

        return FrontEndPipeline(self.front_end, self.program)

    def select_engine(self, samples: Samples) -> Model:
        return self

    def device_outputs(self, x: Any) -> Predictions:
        """Return float32 `[time, units]` for each series: the input of the exported readout."""
        return self._map_inputs(lambda raw: self.front_end.advance(raw)[0], x)

    def export(self, *arguments: Any, **options: Any) -> list[Path]:
        paths = super().export(*arguments, **options)
        self._log_device_omitted()
        return paths

    def export_kit(self, *arguments: Any, **options: Any) -> list[Path]:
        paths = super().export_kit(*arguments, **options)
        self._log_device_omitted()
        return paths

    def _log_device_omitted(self) -> None:
        log_info(
            f"This is the digital readout alone. It takes the {self.program.input.type.channels} "
            f"outputs of the {self.front_end.name}, which is not exported."
        )

    def _compute_program_inputs(self, samples: Samples) -> Predictions:
        return list(self.device_outputs(samples.inputs))
