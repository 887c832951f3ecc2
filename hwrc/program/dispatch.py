"""The table through which a target finds its implementation of each op."""

from collections.abc import Callable
from typing import Generic, TypeVar

from hwrc.errors import UnsupportedOpError
from hwrc.program.graph import Program
from hwrc.program.ops import Op
from hwrc.program.passes.decomposition import decompose_program

Handler = TypeVar("Handler")
Function = TypeVar("Function")


class OpTable(Generic[Handler]):
    """One target's handlers, by op class.

    An op without a handler gets `fallback`, which must be correct for every op. Without a
    fallback, `legalize` replaces the op by its decomposition, or raises `UnsupportedOpError`.
    """

    def __init__(self, target_name: str, fallback: Handler | None = None) -> None:
        self._target_name = target_name
        self._fallback = fallback
        self._handlers: dict[type[Op], Handler] = {}

    def register(self, *op_classes: type[Op]) -> Callable[[Function], Function]:
        """Return a decorator that makes its function the handler of `op_classes`."""

        def register_handler(handler: Function) -> Function:
            self._handlers.update(dict.fromkeys(op_classes, handler))  # type: ignore[arg-type]
            return handler

        return register_handler

    def has_handler(self, op: Op) -> bool:
        return type(op) in self._handlers

    def get_handler(self, op: Op) -> Handler:
        """Return the handler of `op` or the fallback. Raises `UnsupportedOpError` without one."""
        handler = self._handlers.get(type(op), self._fallback)
        if handler is None:
            raise UnsupportedOpError(
                f"the {self._target_name} target does not support the op {type(op).__name__}; "
                "export the model to another target"
            )
        return handler

    def legalize(self, program: Program) -> Program:
        """Return a program with the same results, for each of whose ops `get_handler` succeeds."""
        program = decompose_program(program, self.has_handler)
        for node in program.nodes:
            self.get_handler(node.op)
        return program
