"""Collect the definitions of a C source file: kernels, constant arrays and layer functions."""

from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np

from hwrc.program import Range, Table
from hwrc.program.formats import get_packed_bit_width
from hwrc.targets.c import syntax

_MIN_UNROLLED_ITERATIONS = 96

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("hwrc.targets.c", "."),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(
    c_type=syntax.format_type,
    type_suffix=syntax.format_type_suffix,
    c_integer=syntax.format_integer,
    c_float=syntax.format_float,
    c_string=syntax.format_string,
    c_initializer=syntax.format_initializer,
    c_array=syntax.format_array,
)
_TEMPLATES.globals["int32"] = syntax.INT32


def render_template(path: str, **context: Any) -> str:
    """Render `<path>.jinja`, where `path` is relative to this package."""
    return _TEMPLATES.get_template(f"{path}.jinja").render(**context)


def pack_bit_fields(values: np.ndarray, bits: int) -> np.ndarray:
    """Pack the last axis of `values`, of length `8 / bits`, into uint8, least significant first."""
    fields = (values & (1 << bits) - 1) << bits * np.arange(8 // bits)
    return fields.sum(axis=-1).astype(np.uint8)


@dataclass(frozen=True)
class ConstantArray:
    """A reference to a 1-D `static const` array."""

    name: str
    dtype: np.dtype
    unpack_kernel: str = ""
    """The kernel that reads one element, if 2-bit or 4-bit elements share bytes."""

    def format_element(self, index: str) -> str:
        """Return the C expression that reads the element at `index`."""
        if self.unpack_kernel:
            return f"{self.unpack_kernel}({self.name}, {index})"
        return f"{self.name}[{index}]"


class SourceBuilder:
    """Collects C definitions without duplicates, each after its dependencies."""

    def __init__(self, is_unrolling_enabled: bool) -> None:
        self.kernels: dict[str, str] = {}
        self.constants: dict[str, np.ndarray] = {}
        self.functions: list[str] = []
        self._is_unrolling_enabled = is_unrolling_enabled
        self._tables: dict[bytes, ConstantArray] = {}

    def define_kernel(self, template: str, *variant: np.dtype | str, **context: Any) -> str:
        """Define a shared kernel and return its name. `variant` must determine `context`."""
        suffixes = (v if isinstance(v, str) else syntax.format_type_suffix(v) for v in variant)
        name = "_".join([template, *suffixes])
        if name not in self.kernels:
            context |= {"name": name, "variant": variant, "define_kernel": self.define_kernel}
            self.kernels[name] = render_template(f"kernels/{template}.c", **context)
        return name

    def define_function(self, template: str, name: str, **context: Any) -> str:
        """Define the function `name` of one node from `template`, and return `name`."""
        context |= {"define_kernel": self.define_kernel, "should_unroll": self._should_unroll}
        self.functions.append(render_template(f"templates/{template}.c", name=name, **context))
        return name

    def define_array(
        self, name: str, values: np.ndarray, dtype: np.dtype | None = None
    ) -> ConstantArray:
        """Define the flattened `values` as `dtype`, by default the narrowest that holds them."""
        dtype = dtype or Range.from_values(values).dtype
        # C has no empty arrays.
        self.constants[name] = values.ravel().astype(dtype) if values.size else np.zeros(1, dtype)
        return ConstantArray(name, dtype)

    def define_packed_array(self, name: str, values: np.ndarray) -> ConstantArray:
        """Define the flattened, signed `values` at 2, 4, 8, 16 or 32 bits each."""
        bits = get_packed_bit_width(values)
        if bits >= 8:
            return self.define_array(name, values, np.dtype(f"int{bits}"))
        padded = np.pad(values.ravel(), (0, -values.size % (8 // bits)))
        array = self.define_array(name, pack_bit_fields(padded.reshape(-1, 8 // bits), bits))
        unpack_kernel = self.define_kernel("unpack_value", f"w{bits}", bits=bits)
        return ConstantArray(name, array.dtype, unpack_kernel)

    def define_table(self, name: str, table: Table) -> ConstantArray:
        """Define the values of `table`, or return an earlier array with the same values."""
        key = table.values.tobytes()
        if key not in self._tables:
            self._tables[key] = self.define_array(name, table.values)
        return self._tables[key]

    def _should_unroll(self, iteration_count: int) -> bool:
        """Return whether unrolling a loop of `iteration_count` is worth its flash."""
        return self._is_unrolling_enabled and iteration_count >= _MIN_UNROLLED_ITERATIONS
