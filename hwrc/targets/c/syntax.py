"""Format Python values as C source text."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from hwrc.program import Range

INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)

_UNESCAPED_CHARACTER = re.compile(r"[\w .,:+()\[\]=%-]", re.ASCII)
_MAX_INLINE_LENGTH, _MAX_LINE_LENGTH = 50, 94


def select_working_dtype(*values: int | Range) -> np.dtype:
    """Return int32 if it holds all `values` with either sign, else int64."""
    max_magnitude = max(v.max_magnitude if isinstance(v, Range) else abs(int(v)) for v in values)
    return INT32 if max_magnitude < 1 << 31 else INT64


def format_type(dtype: np.dtype) -> str:
    """Return the `stdint.h` name of `dtype`, such as `uint8_t`."""
    return f"{dtype.name}_t"


def format_type_suffix(dtype: np.dtype) -> str:
    """Return the short name of `dtype` for use in an identifier, such as `u8` or `i32`."""
    return f"{dtype.kind}{8 * dtype.itemsize}"


def format_integer(value: int) -> str:
    """Return a literal of `value`, which is 64-bit if `value` does not fit int32."""
    return str(value) if select_working_dtype(value) == INT32 else f"INT64_C({value})"


def format_float(value: float) -> str:
    """Return a float32 literal. Nine significant digits identify any float32."""
    return f"{float(value):.8e}f"


def format_string(text: str) -> str:
    """Return a UTF-8 literal of `text`, with quotes, comment markers and trigraphs escaped."""
    characters = (
        chr(byte) if _UNESCAPED_CHARACTER.match(chr(byte)) else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return '"' + "".join(characters) + '"'


def format_initializer(items: Iterable[str]) -> str:
    """Return `items` as a braced list, which is wrapped and indented if it is long."""
    text = "\n".join(f"    {line}" for line in _wrap_items(items))
    return "{" + text[4:-1] + "}" if len(text) <= _MAX_INLINE_LENGTH else "{\n" + text + "\n}"


def format_array(values: np.ndarray) -> str:
    """Return the initializer of a 1-D integer array. uint32 words are hexadecimal."""
    format_value = "0x{:08x}".format if values.dtype == np.uint32 else format_integer
    # Converting in chunks bounds memory: a Python integer takes up to 40 bytes.
    chunks = (values[start : start + 4096].tolist() for start in range(0, values.size, 4096))
    return format_initializer(map(format_value, chain.from_iterable(chunks)))


def _wrap_items(items: Iterable[str]) -> Iterator[str]:
    """Yield lines of comma-terminated `items`."""
    line = ""
    for item in items:
        if line and len(line) + len(item) > _MAX_LINE_LENGTH:
            yield line[:-1]
            line = ""
        line += f"{item}, "
    yield line[:-1]
