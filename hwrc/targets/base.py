"""The interface that every export target implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from hwrc.targets.tools import Dependencies

if TYPE_CHECKING:
    import numpy as np

    from hwrc.program import ModelFile, Program, State

AdvanceFunction = Callable[["np.ndarray", "State | None"], "tuple[np.ndarray, State | None]"]
"""Maps a raw batch and a state to the int64 result and the next state."""


@dataclass(frozen=True)
class ExportOption:
    """A keyword argument of `Target.export_model`, and the option `--NAME` of `hwrc export`."""

    name: str
    help: str
    choices: tuple[str, ...] = ()
    """The valid values, with the default first. An option without choices is a boolean flag."""

    @property
    def default(self) -> str | bool:
        return self.choices[0] if self.choices else False


@dataclass(frozen=True)
class Kit:
    """A project for a board: the files in `export/NAME`, and the model exported as `model`."""

    name: str
    option_names: tuple[str, ...] = ()
    """The export options that the kit supports. The others must keep their defaults."""
    fixed_options: Mapping[str, Any] = field(default_factory=dict)
    """Export options that the kit always sets."""


@dataclass(frozen=True)
class Platform:
    """A value of `hwrc profile --on`."""

    name: str
    dependencies: Dependencies = field(default_factory=Dependencies)
    is_timed: bool = False
    """Whether the profiler times `Target.load_runner` rather than calls `Target.measure_cost`."""


@dataclass(frozen=True)
class PlatformCost:
    """A model's cost on an emulated or synthesized platform. Inapplicable figures are None."""

    basis: Literal["emulated", "estimated"]
    device: str | None = None
    steps: int | None = None
    """The length of the series that `instructions` was counted on."""
    instructions: int | None = None
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    luts: int | None = None
    flip_flops: int | None = None
    block_rams: int | None = None
    dsps: int | None = None
    fmax_mhz: float | None = None
    samples_per_second: float | None = None


@dataclass(frozen=True)
class LoadedExport:
    """An export that is ready to run many batches."""

    advance: AdvanceFunction
    is_streaming: bool = False
    """Whether `advance` accepts a series in chunks. If not, it ignores the state."""
    named_outputs: Mapping[str, AdvanceFunction] = field(default_factory=dict)
    """Like `advance`, for each of the program's named outputs that the export has too."""


class Target(ABC):
    """An export format, with the means to run it and to measure its cost.

    `hwrc --help` reads the class attributes. A subclass's module and package must therefore import
    neither NumPy nor `hwrc.program` at the top level: each method imports what it needs.
    """

    name: ClassVar[str]
    """The flag `--NAME` of `hwrc export`, and the `format` of `Model.export`."""
    help: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    """The file suffixes that select this target, with the default first."""
    companion_suffixes: ClassVar[tuple[str, ...]] = ()
    """The name endings of the other files that an export writes."""
    options: ClassVar[tuple[ExportOption, ...]] = ()
    runtimes: ClassVar[tuple[str, ...]] = ()
    """The values of `hwrc verify --runtime`, with the default first."""
    kits: ClassVar[tuple[Kit, ...]] = ()
    platforms: ClassVar[tuple[Platform, ...]] = ()
    dependencies: ClassVar[Dependencies] = Dependencies()
    """What `export_model` and `run_export` on the default runtime require."""

    @property
    def output_suffixes(self) -> tuple[str, ...]:
        return *self.suffixes, *self.companion_suffixes

    @abstractmethod
    def check_program(self, program: Program, **options: Any) -> None:
        """Raise `UnsupportedModelError` or `LimitError` if `program` cannot be exported."""

    @abstractmethod
    def export_model(self, file: ModelFile, path: Path, **options: Any) -> list[Path]:
        """Write the export to `path`, and return the paths of all files written."""

    @abstractmethod
    def run_export(
        self, path: Path, program: Program, raw: np.ndarray, runtime: str | None = None
    ) -> np.ndarray:
        """Run the files at `path` on the batch `raw`.

        Return int64 with the shape of `program.reference(raw)`.
        """

    def load_export(self, path: Path, program: Program, runtime: str | None = None) -> LoadedExport:
        """Prepare to run many batches. Override this to load the files once, or to stream."""
        return LoadedExport(lambda raw, _: (self.run_export(path, program, raw, runtime), None))

    def measure_cost(
        self, file: ModelFile, platform: str, raw: np.ndarray, **options: Any
    ) -> PlatformCost:
        """Return the cost of the one-sample batch `raw` on an untimed member of `platforms`."""
        raise NotImplementedError(f"target {self.name!r} cannot measure on {platform!r}")

    def load_runner(
        self, file: ModelFile, platform: str, thread_count: int
    ) -> Callable[[np.ndarray], object]:
        """Return a function that runs a raw batch on a timed member of `platforms`."""
        raise NotImplementedError(f"target {self.name!r} cannot be timed on {platform!r}")
