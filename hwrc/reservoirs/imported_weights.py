"""User-supplied weights, which replace the randomly drawn ones."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import scipy.sparse

from hwrc.errors import DataError, HwrcError, LimitError, prefix_errors
from hwrc.reservoirs.matrix import compact_matrix
from hwrc.settings.signals import MAX_UNITS

_CSR_ATTRIBUTES = "data", "indices", "indptr"
_MAX_ARCHIVE_BYTES = 2 * 8 * MAX_UNITS**2


@dataclass(frozen=True, eq=False)
class ImportedWeights:
    """`x(t) = (1 − leak) x(t − 1) + leak × f(input u(t) + recurrent x(t − 1) + bias)`.

    `recurrent` is `[units, units]`, dense or SciPy sparse. `input` is `[units, channels]`, for
    unscaled data. `bias` and `leak` are scalars or have one value per unit. `readout`
    (`[outputs, units]`), `readout_input` (`[outputs, channels]`) and `readout_bias` compute the
    float model's outputs. Without `input`, the input weights and biases are drawn randomly.
    """

    recurrent: Any
    input: Any = None
    bias: Any = None
    leak: Any = None
    readout: Any = None
    readout_input: Any = None
    readout_bias: Any = None

    def __post_init__(self) -> None:
        for name, value in self._get_present_fields().items():
            object.__setattr__(self, name, _convert_to_finite(value, name))
        shape = self.recurrent.shape
        DataError.require(
            len(shape) == 2 and shape[0] == shape[1] > 0,
            f"the recurrent matrix must be square; got the shape {list(shape)}",
        )
        units = self.units
        LimitError.require(
            units <= MAX_UNITS,
            f"the recurrent matrix has {units:,} units, and the limit is {MAX_UNITS:,}",
        )
        object.__setattr__(self, "recurrent", compact_matrix(self.recurrent))
        self._check_shape("input", f"[{units}, channels]", lambda x: x.shape[:-1] == (units,))
        self._check_shape("readout", f"[outputs, {units}]", lambda x: x.shape[1:] == (units,))
        output_count = 0 if self.readout is None else len(self.readout)
        direct_shape = () if self.input is None else (output_count, self.input.shape[1])
        self._check_shape("readout_input", "[outputs, channels]", lambda x: x.shape == direct_shape)
        for name, size in {"bias": units, "leak": units, "readout_bias": output_count}.items():
            self._check_shape(name, f"[{size}]", lambda x, size=size: x.size in (1, size))
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, np.resize(value, size))
        if self.leak is not None:
            DataError.require(
                self.leak.min() >= 1 / 256 and self.leak.max() <= 1,
                f"every leak must lie between 1/256 and 1; got {self.leak.min():g} to "
                f"{self.leak.max():g}. For slower dynamics, lower the sample rate",
            )

    def _get_present_fields(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def _check_shape(self, name: str, expected_shape: str, is_valid: Callable[..., bool]) -> None:
        if (value := getattr(self, name)) is not None and not is_valid(value):
            raise DataError(
                f"the {name} weights need the shape {expected_shape}, not {list(value.shape)}"
            )

    @property
    def units(self) -> int:
        return int(self.recurrent.shape[0])

    @property
    def overridden_settings(self) -> list[str]:
        """The names of the settings that have no effect with these weights."""
        names = ["topology", "connectivity"]
        names += ["input_scaling", "fan_in"] * (self.input is not None)
        return names + ["leak", "time_scales"] * (self.leak is not None)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the weights as NumPy arrays by name, in the format of `from_arrays`."""
        return {
            key: array
            for name, value in self._get_present_fields().items()
            for key, array in convert_to_arrays(name, value).items()
        }

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> "ImportedWeights":
        """Build the weights from `arrays` that are named like the fields, as in an .npz file."""
        arguments: dict[str, Any] = dict(arrays)
        if "recurrent.data" in arguments:
            csr_arrays = tuple(arguments.pop(f"recurrent.{name}") for name in _CSR_ATTRIBUTES)
            units = len(csr_arrays[2]) - 1
            arguments["recurrent"] = scipy.sparse.csr_array(csr_arrays, (units, units))
            arguments["recurrent"].check_format(full_check=True)
        field_names = [field.name for field in fields(ImportedWeights)]
        DataError.require(
            "recurrent" in arguments and arguments.keys() <= set(field_names),
            f"the arrays are named {sorted(arguments)}; one must be named recurrent, and the "
            f"others any of {', '.join(field_names[1:])}",
        )
        return ImportedWeights(**arguments)

    @staticmethod
    def load(path: str | Path) -> "ImportedWeights":
        """Load the weights from the .npz file at `path`."""
        DataError.require(Path(path).is_file(), f"{path}: no such file of weights")
        try:
            with prefix_errors(path), np.load(path) as archive:
                byte_count = sum(entry.file_size for entry in archive.zip.infolist())
                LimitError.require(
                    byte_count <= _MAX_ARCHIVE_BYTES,
                    f"the arrays take {byte_count:,} bytes, more than a reservoir at the limit of "
                    f"{MAX_UNITS:,} units",
                )
                return ImportedWeights.from_arrays(dict(archive))
        except HwrcError:
            raise
        except (ValueError, TypeError, KeyError, EOFError, BadZipFile, zlib.error) as error:
            raise DataError(
                f"{path}: not an .npz file of plain arrays; write one with numpy.savez, and "
                "convert a sparse matrix with matrix.toarray()"
            ) from error


def convert_to_arrays(name: str, matrix: Any) -> dict[str, np.ndarray]:
    """Return a dense `matrix` under `name`, or the three CSR arrays of a sparse one."""
    if isinstance(matrix, np.ndarray):
        return {name: matrix}
    return {f"{name}.{attribute}": getattr(matrix, attribute) for attribute in _CSR_ATTRIBUTES}


def _convert_to_finite(value: Any, name: str) -> Any:
    """Return the field `name` as a float64 array, or as CSR if it is a sparse `recurrent`."""
    if scipy.sparse.issparse(value):
        value = value.tocsr() if name == "recurrent" else value.toarray()
    elements = value.data if scipy.sparse.issparse(value) else np.asarray(value)
    DataError.require(
        elements.dtype.kind in "biuf" and np.isfinite(elements).all(),
        f"the {name} weights must be finite real numbers",
    )
    return value if scipy.sparse.issparse(value) else elements.astype(np.float64)
