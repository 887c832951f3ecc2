"""The examples in the pages under docs/."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def read_code_blocks(page):
    """Return the language and the text of each fenced code block in `page`, in order."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
