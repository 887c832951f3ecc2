"""ONNX runtimes behind one `Session` interface. Each runtime is imported on first use."""

import atexit
import functools
import json
import subprocess
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import numpy as np

from hwrc.errors import ToolError
from hwrc.extras import import_optional
from hwrc.targets.onnx import server

Feeds = dict[str, np.ndarray]


class Session(ABC):
    """A loaded ONNX file. `inputs` and `outputs` hold the tensor names in graph order."""

    inputs: list[str]
    outputs: list[str]
    metadata: dict[str, str]

    @abstractmethod
    def run(self, feeds: Feeds) -> list[np.ndarray]:
        """Return one array for each name in `outputs`."""


class OnnxRuntimeSession(Session):
    """onnxruntime's CPU provider, in this process."""

    def __init__(self, path: Path, threads: int | None) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 4  # Errors are raised, so logging would duplicate them.
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.inputs = [tensor.name for tensor in self._session.get_inputs()]
        self.outputs = [tensor.name for tensor in self._session.get_outputs()]
        self.metadata = self._session.get_modelmeta().custom_metadata_map

    def run(self, feeds: Feeds) -> list[np.ndarray]:
        return self._session.run(self.outputs, feeds)


class ParsedSession(Session):
    """Base class for runtimes that do not expose metadata, which the `onnx` package then reads."""

    def __init__(self, path: Path) -> None:
        import onnx

        self._proto = onnx.load(path, "protobuf")
        self.inputs = [tensor.name for tensor in self._proto.graph.input]
        self.outputs = [tensor.name for tensor in self._proto.graph.output]
        self.metadata = {entry.key: entry.value for entry in self._proto.metadata_props}


class ReferenceSession(ParsedSession):
    """The NumPy evaluator of the `onnx` package."""

    def __init__(self, path: Path, threads: int | None) -> None:
        from onnx.reference import ReferenceEvaluator

        super().__init__(path)
        self._evaluator = ReferenceEvaluator(self._proto)

    def run(self, feeds: Feeds) -> list[np.ndarray]:
        with np.errstate(over="ignore"):  # A huge input overflows to infinity and then saturates.
            return [np.asarray(result) for result in self._evaluator.run(None, feeds)]


class OpenVinoSession(ParsedSession):
    """OpenVINO's CPU plugin, in float32."""

    def __init__(self, path: Path, threads: int | None) -> None:
        openvino = import_optional("openvino", "runtimes", "runtime openvino")
        super().__init__(path)
        # The default precision is bfloat16 or float16 on processors that support it.
        options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads or 0}
        self._request = openvino.Core().compile_model(path, "CPU", options).create_infer_request()

    def run(self, feeds: Feeds) -> list[np.ndarray]:
        results = self._request.infer(feeds)
        return [results[name] for name in self.outputs]


class TractSession(ParsedSession):
    """tract, which optimizes for fixed shapes and so recompiles when an input shape changes."""

    def __init__(self, path: Path, threads: int | None) -> None:
        self._tract = import_optional("tract", "runtimes", "runtime tract")
        super().__init__(path)
        self._path = path
        self._input_facts: list[str] = []

    def run(self, feeds: Feeds) -> list[np.ndarray]:
        arrays = [feeds[name] for name in self.inputs]
        input_facts = [
            ",".join([*map(str, array.shape), f"{array.dtype.kind}{8 * array.itemsize}"])
            for array in arrays
        ]
        if input_facts != self._input_facts:
            model = self._tract.onnx().load(self._path)
            for index, fact in enumerate(input_facts):
                model.set_input_fact(index, fact)
            for index in range(len(self.outputs)):
                model.set_output_fact(index, None)
            self._runnable = model.into_model().into_runnable()
            self._input_facts = input_facts
        scores, *integers = self._runnable.run(arrays)
        # tract stores computed int64 as symbolic dimensions, which NumPy cannot represent.
        integers = [tensor.convert_to(self._tract.tensor.DatumType.I64) for tensor in integers]
        return [tensor.to_numpy().copy() for tensor in (scores, *integers)]


class ServerSession(ParsedSession):
    """A runtime in the child process `command`, on one thread.

    Each line of the child's stdin is a JSON request with `id`, `path` and `feeds`. It writes one
    line with `outputs` or `error` in response. `install_hint` is shown if it exits instead.
    """

    def __init__(self, path: Path, command: Sequence[str], install_hint: str) -> None:
        super().__init__(path)
        self._command, self._install_hint = tuple(command), install_hint
        self._file_fields = {"id": uuid.uuid4().hex, "path": str(path.resolve())}

    def run(self, feeds: Feeds) -> list[np.ndarray]:
        tensors = {name: server.encode_tensor(array) for name, array in feeds.items()}
        response = self._send_request({**self._file_fields, "feeds": tensors})
        if "error" in response:
            raise RuntimeError(response["error"])
        return [server.decode_tensor(response["outputs"][name]) for name in self.outputs]

    def _send_request(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            process = _start_server(self._command)
            assert process.stdin
            assert process.stdout
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())
        except (OSError, ValueError):
            _start_server.cache_clear()
            raise ToolError(
                f"the {self._command[0]} process did not start or did not respond; "
                f"{self._install_hint}"
            ) from None


@functools.cache
def _start_server(command: tuple[str, ...]) -> "subprocess.Popen[str]":
    """Start `command` once for all sessions, as start-up is slow. It exits at end of input."""
    process = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True)
    atexit.register(process.communicate)
    return process


def open_python_session(python_command: Sequence[str], path: Path, install_hint: str) -> Session:
    """Load `path` on the onnxruntime of the interpreter that `python_command` starts."""
    # -P keeps the script's directory off sys.path, where its modules could shadow others.
    return ServerSession(path, [*python_command, "-P", server.__file__], install_hint)


def _open_web_session(path: Path, threads: int | None) -> Session:
    return ServerSession(
        path,
        ["node", str(Path(__file__).with_name("web.cjs"))],
        "install node, and run `npm install onnxruntime-web` in the current directory or a parent",
    )


def _open_arm64_session(runtime: str, path: Path, threads: int | None) -> Session:
    from hwrc.targets.onnx.arm64 import INSTALL_COMMAND, get_python_command

    return open_python_session(get_python_command(runtime), path, f"run `{INSTALL_COMMAND}` again")


RUNTIMES: dict[str, Callable[[Path, int | None], Session]] = {
    "onnxruntime": OnnxRuntimeSession,
    "reference": ReferenceSession,
    "openvino": OpenVinoSession,
    "tract": TractSession,
    "web": _open_web_session,
    "arm64": functools.partial(_open_arm64_session, "arm64"),
    "arm64-dotprod": functools.partial(_open_arm64_session, "arm64-dotprod"),
}
"""Session factories by runtime name. Each takes a path and a thread count."""
