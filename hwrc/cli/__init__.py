"""The `hwrc` command line. Each command parses its arguments, calls the library and prints.

Commands import the library inside their functions, so that `--help` does not load NumPy.
"""

import errno
import io
import sys
from importlib import import_module
from typing import Any

import click

from hwrc.errors import HwrcError
from hwrc.escaping import escape_control_characters

COMMANDS = (
    "train",
    "eval",
    "run",
    "export",
    "verify",
    "profile",
    "inspect",
    "analyze",
    "sweep",
    "search",
    "import",
)
"""The module `hwrc.cli.<name>` defines one `click.Command` for each name."""

_OUT_OF_MEMORY_MESSAGE = "out of memory; use a smaller model, --batch-size or data set"
_ALLOCATION_FAILURE_TEXTS = ("can't allocate memory", "out of memory", "std::bad_alloc")
"""torch reports a failed allocation as a `RuntimeError` that contains one of these."""


class LazyCommandGroup(click.Group):
    """Imports each command on demand, and reports user errors as one message with no traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        members = vars(import_module(f"hwrc.cli.{cmd_name}")) if cmd_name in COMMANDS else {}
        return next((item for item in members.values() if isinstance(item, click.Command)), None)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HwrcError as error:
            message = str(error)
        except MemoryError:
            message = _OUT_OF_MEMORY_MESSAGE
        except BrokenPipeError:  # click exits silently when standard output is closed.
            raise
        except OSError as error:
            message = _format_os_error(error)
        except RuntimeError as error:
            # After a failed write, torch.save raises RuntimeError while it closes its archive.
            if isinstance(error.__context__, OSError):
                message = _format_os_error(error.__context__)
            elif any(text in str(error) for text in _ALLOCATION_FAILURE_TEXTS):
                message = _OUT_OF_MEMORY_MESSAGE
            else:
                raise
        raise click.ClickException("\n".join(map(escape_control_characters, message.splitlines())))


def _format_os_error(error: OSError) -> str:
    location = f"{error.filename}: " if error.filename else ""
    remedy = "; free some space and try again" * (error.errno == errno.ENOSPC)
    return f"{location}{error.strerror or error}{remedy}"


@click.group(cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hwrc")
def main() -> None:
    """Train fixed-point reservoirs, and run the same integers on any device.

    Start with `hwrc train`, then `hwrc export --onnx`.
    """
    # A label or file name may have characters that the encoding of standard output lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
