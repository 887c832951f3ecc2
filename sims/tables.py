"""Markdown tables, as the manual shows them."""


def print_table(header, rows, left=1):
    """Print each of `rows` as it is generated. The first `left` columns are left-aligned."""
    _print_row(header)
    _print_row(["---"] * left + ["--:"] * (len(header) - left))
    for row in rows:
        _print_row(row)


def _print_row(cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
