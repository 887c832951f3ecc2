"""The C target: a C99 header and source file, and the means to run and measure them."""

from typing import TYPE_CHECKING

from hwrc.targets.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from hwrc.targets.c.export import export_c
    from hwrc.targets.c.host import HostModel, run_exported

__all__ = ["HostModel", "export_c", "run_exported"]
__getattr__ = make_lazy_getattr(__name__, HostModel="host", export_c="export", run_exported="host")
