"""An append-only file of a sweep's completed runs, from which an interrupted sweep resumes."""

import json
from pathlib import Path
from typing import Any


class SweepJournal:
    """Completed runs by key, stored as JSON lines at `path`, or only in memory if it is `None`."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.runs: dict[str, dict[str, Any]] = {}
        if path and path.exists():
            for line in path.read_text("ascii", "replace").splitlines():
                try:
                    self.runs |= json.loads(line)
                except (ValueError, TypeError):
                    continue  # An interrupted write truncated this line.

    def append_run(self, key: str, run: dict[str, Any]) -> None:
        self.runs[key] = run
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="ascii") as file:
                file.write(f"\n{json.dumps({key: run})}")
