"""Rewriting Yosys's Verilog to be readable and to pass lint, without changing its meaning."""

import re
from collections import Counter, defaultdict
from collections.abc import Container
from itertools import groupby

_PORTS = (
    *("clk", "rst", "in_valid", "in_ready", "in_data", "in_last"),
    *("out_valid", "out_ready", "out_data", "out_last", "overflow"),
)

_TEMPORARY_NAME = r"\\\$(\d+) "
_NOT_INLINABLE = re.compile(r"\$signed|\*|>>|\w\[[^\d]")
_MAX_INLINED_LENGTH = 80

_WIRE_LINE = re.compile(r"^  (?:assign|wire)(?: \[\d+:0\])? ([\w$]+)(?: = .*)?;\n", re.M)
_DECLARATION = re.compile(r"^  (?:wire|reg)(?: \[(\d+):0\])? (\w+)(?: = .*)?;\n", re.M)
_ASSIGNMENT_TARGET = re.compile(r"^ *(?:assign )?(?:\w+(?:\[[\d:]+\])?|\{.*?\}) <?= ", re.M)


def clean_verilog(text: str) -> str:
    """Return the one module in `text` with plain names, inlined temporaries and ANSI ports."""
    text = text[text.index("module ") :]
    # Other tools warn about these Yosys attributes.
    text = re.sub(r"^ *\(\* (?:init|full_case) = .*\n", "", text, flags=re.M)
    # This register's initial value makes a simulator run each `always @*` at time zero.
    text = re.sub(r"\\\$auto\$\S+ ", "time_zero", text)
    # Yosys tests a vector for zero with `!`, which lint expects only on one bit.
    text = _inline_temporaries(text.replace("= ! ", "= ~| "))
    # Amaranth disambiguates equal names with a `$` and a number.
    text = re.sub(r"\\(\w+)\$(\d+) ", r"\1__\2", text)
    text = re.sub(r"(?<=[{,] )(\w+(?:\[\d+\])?)(?:, \1(?=,| \})){2,}", _format_replication, text)
    return _declare_ansi_ports(_mark_unused_bits(_remove_unread_wires(text)))


def _inline_temporaries(text: str) -> str:
    """Inline short single-use temporaries, and give the others plain names.

    Inlining preserves the value because all operands have the width of their operation. An
    expression that depends on signedness or has a wider result stays a separate wire.
    """
    text = re.sub(_TEMPORARY_NAME, r"t$\1", text)
    occurrence_counts = Counter(re.findall(r"\bt\$\d+", text))
    sliced_names = set(re.findall(r"\b(t\$\d+)\[", text))
    inlined: dict[str, str] = {}

    def expand_temporaries(code: str) -> str:
        return re.sub(
            r"\bt\$\d+",
            lambda t: f"({expand_temporaries(inlined[t[0]])})" if t[0] in inlined else t[0],
            code,
        )

    for name, value in re.findall(r"^  assign (t\$\d+) = (.*);$", text, re.M):
        is_short = len(expand_temporaries(value)) <= _MAX_INLINED_LENGTH
        # The three occurrences are the declaration, the assignment and one reader.
        is_single_use = occurrence_counts[name] == 3 and name not in sliced_names
        if is_short and is_single_use and not _NOT_INLINABLE.search(value):
            inlined[name] = value
    text = expand_temporaries(_remove_wires(text, inlined))
    return re.sub(r"\bt\$(\d+)", r"t\1", text)


def _format_replication(repeated: re.Match) -> str:
    """Return `{3{x}}` for a match of `x, x, x`."""
    return f"{{{repeated[0].count(',') + 1}{{{repeated[1]}}}}}"


def _remove_unread_wires(text: str) -> str:
    """Remove wires that have no reader. Most are aliases of other nets."""
    occurrence_counts = Counter(re.findall(r"\w+", text))
    assigned_names = re.findall(r"^  assign (\w+) =", text, re.M)
    unread_names = {name for name in assigned_names if occurrence_counts[name] == 2}
    return _remove_unread_wires(_remove_wires(text, unread_names)) if unread_names else text


def _remove_wires(text: str, names: Container[str]) -> str:
    return _WIRE_LINE.sub(lambda line: "" if line[1] in names else line[0], text)


def _mark_unused_bits(text: str) -> str:
    """Connect the bits that have no reader to wires named `unused`, as lint tools expect."""
    widths = {name: int(top_bit or 0) + 1 for top_bit, name in _DECLARATION.findall(text)}
    code = _ASSIGNMENT_TARGET.sub("", _DECLARATION.sub("", text.partition("\n")[2]))
    code = re.sub(r"^  input .*\n", "", code, flags=re.M)
    read_bits: dict[str, set[int]] = defaultdict(set)
    for name, high, low in set(re.findall(r"\b(\w+)(?:\[(\d+)(?::(\d+))?\])?", code)):
        stop = int(high) + 1 if high else widths.get(name, 0)
        read_bits[name].update(range(int(low or high or 0), stop))
    unused_slices = []
    for name, width in widths.items():
        for is_read, group in groupby(range(width), read_bits[name].__contains__):
            if not is_read:
                bits = list(group)
                unused_slices.append(
                    name if len(bits) == width else f"{name}[{bits[-1]}:{bits[0]}]"
                )
    if not unused_slices:
        return text
    # A name derived from a node has an underscore before its index, so these cannot collide.
    lines = "".join(f"  wire unused{k} = ^{bits};\n" for k, bits in enumerate(unused_slices))
    comment = "  // Bits that the values' ranges or their rounding leave unread.\n"
    return text.removesuffix("endmodule\n") + comment + lines + "endmodule\n"


def _declare_ansi_ports(text: str) -> str:
    """Move the port declarations into the module's header, in the order of `_PORTS`."""
    header, _, body = text.partition("\n")
    ports = []
    for name in _PORTS:
        pattern = rf"^  (input|output)\b.* {name};\n  (.*);\n"
        ((direction, declaration),) = re.findall(pattern, body, re.M)
        ports.append(f"    {direction} {declaration}")
        body = re.sub(pattern, "", body, flags=re.M)
    port_list = ",\n".join(ports)
    return f"{header.partition('(')[0]} (\n{port_list}\n);\n{body}"
