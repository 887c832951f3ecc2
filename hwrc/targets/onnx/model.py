"""An ONNX export, loaded on a runtime."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hwrc.errors import (
    DataError,
    HwrcError,
    LimitError,
    ModelFileError,
    SettingsError,
    ToolError,
    UnsupportedModelError,
    prefix_errors,
)
from hwrc.program import State
from hwrc.targets.onnx.integrity import check_integrity
from hwrc.targets.onnx.metadata import (
    INCONSISTENT_METADATA_MESSAGE,
    NEXT_STATE_PREFIX,
    STATE_PREFIX,
    read_metadata,
)
from hwrc.targets.onnx.runtimes import RUNTIMES, Session

_MAX_CHUNK_ELEMENTS = 1 << 20
"""The size of the largest tensor in one run, unless a single image or frame needs more."""


class OnnxModel:
    """Runs a file from `export_onnx`, or a baseline's file, on one of `RUNTIMES`.

    `threads=None` uses the runtime's default. Large batches and long series are run in chunks.
    """

    def __init__(
        self, path: str | Path, runtime: str = "onnxruntime", threads: int | None = None
    ) -> None:
        SettingsError.require(
            runtime in RUNTIMES, f"unknown runtime {runtime!r}; use one of {', '.join(RUNTIMES)}"
        )
        self.path, self.runtime, self.threads = Path(path), runtime, threads
        failure = "cannot load the file; it may be truncated, damaged or of another kind"
        with self._translate_errors(ModelFileError, failure):
            is_unmodified = check_integrity(self.path)
            self._session = RUNTIMES[runtime](self.path, threads)
            self._metadata = metadata = read_metadata(self._session.metadata)
            ModelFileError.require(
                set(self._session.inputs[1:])
                == {STATE_PREFIX + key for key in metadata.state_sizes},
                INCONSISTENT_METADATA_MESSAGE,
            )
            # `_exposed_session` reads this later, when the file may be deleted or replaced.
            has_inner_tensors = metadata.internal_state_sizes or self._inner_output_names
            self._content = self.path.read_bytes() if is_unmodified and has_inner_tensors else b""
        self.input, self.output = metadata.input, metadata.output
        self.name, self.settings = metadata.name, metadata.settings
        self.max_steps, self.state_sizes = metadata.max_steps, metadata.state_sizes
        self.window = metadata.window
        self.output_names = ["result", *metadata.output_shapes]

    @property
    def is_streaming(self) -> bool:
        return bool(self.state_sizes)

    @property
    def _inner_output_names(self) -> list[str]:
        return [name for name in self._metadata.output_shapes if name not in self._session.outputs]

    def scores(self, raw: ArrayLike) -> np.ndarray:
        """Return float32 class scores, or predictions in the user's units, for the batch `raw`."""
        return self._compute_output(self._session.outputs[0], raw, None)[0]

    def integers(self, raw: ArrayLike) -> np.ndarray:
        """Return the program's int64 result for the batch `raw`."""
        return self.advance(raw)[0]

    def compute_named_outputs(self, raw: ArrayLike, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the int64 outputs `names` for the batch `raw`, each in its own shape."""
        return {name: self.advance(raw, None, name)[0] for name in names}

    def advance(
        self, raw: ArrayLike, state: State | None = None, output_name: str = "result"
    ) -> tuple[np.ndarray, State]:
        """Return the integers for the chunk `raw` that follows `state`, and the next state."""
        UnsupportedModelError.require(
            "integers" in self._session.outputs,
            f"{self.path}: a baseline has scores but no integer output",
        )
        UnsupportedModelError.require(
            output_name in self.output_names,
            f"{self.path}: the model has no output {output_name}; "
            f"it has {', '.join(self.output_names)}",
        )
        UnsupportedModelError.require(
            self._content or output_name not in self._inner_output_names,
            f"{self.path}: a tool rewrote the file, and {output_name} is not a graph output; "
            "export the model with --all-outputs first",
        )
        UnsupportedModelError.require(
            self.is_streaming or not state,
            f"{self.path}: the file has no state inputs; export it again with --streaming",
        )
        tensor = "integers" if output_name == "result" else output_name
        integers, next_state = self._compute_output(tensor, raw, state)
        return integers, next_state if self.is_streaming else {}

    def _compute_output(
        self, output_name: str, raw: ArrayLike, state: State | None
    ) -> tuple[np.ndarray, State]:
        batch, internal_sizes = self.input.validate_batch(raw), self._metadata.internal_state_sizes
        step_count = batch.shape[1]
        if self.max_steps is not None and step_count > self.max_steps:
            raise LimitError(
                f"the series has {step_count:,} steps and {self.path} takes at most "
                f"{self.max_steps:,}; split it into shorter recordings"
            )
        state_sizes = self.state_sizes or internal_sizes
        expected_shapes = {key: (len(batch), size) for key, size in state_sizes.items()}
        state = state or {key: np.zeros(shape, np.int64) for key, shape in expected_shapes.items()}
        shapes = {key: np.shape(vectors) for key, vectors in state.items()}
        if shapes != expected_shapes:
            raise DataError(
                f"state has the shapes {shapes}, expected {expected_shapes}; pass the state that "
                "this file returned for this batch"
            )

        shape = self._metadata.output_shapes.get(output_name)

        def run_chunk(chunk: np.ndarray, state: State) -> tuple[np.ndarray, State]:
            is_split = bool(internal_sizes) and chunk.shape[1] < step_count
            needs_inner_tensors = is_split or output_name in self._inner_output_names
            session = self._exposed_session if needs_inner_tensors else self._session
            keys = list(state) if needs_inner_tensors or self.is_streaming else []
            feeds = {STATE_PREFIX + key: np.ascontiguousarray(state[key], np.int64) for key in keys}
            feeds[session.inputs[0]] = np.ascontiguousarray(chunk)
            outputs = dict(zip(session.outputs, session.run(feeds), strict=True))
            result = outputs[output_name]
            channels = shape[-1] if shape else self.output.channels
            ModelFileError.require(result.shape[-1] == channels, INCONSISTENT_METADATA_MESSAGE)
            return result, state | {key: outputs[NEXT_STATE_PREFIX + key] for key in keys}

        with self._translate_errors(ToolError, "cannot run the file"):
            if not (plan := self._metadata.chunk_plan):
                return run_chunk(batch, state)
            if shape:
                plan = replace(plan, is_result_series=shape[0] is None)
            if internal_sizes and not self._content:
                # An optimizer removes the nodes that compute the state, so no series is split.
                plan = replace(plan, period=max(step_count, 1))
            return plan.run_in_chunks(run_chunk, batch, state, _MAX_CHUNK_ELEMENTS)

    @cached_property
    def _exposed_session(self) -> Session:
        """A session of the same graph, with its state and named outputs as inputs and outputs."""
        import onnx

        from hwrc.targets.onnx.graph import make_value_info

        model = onnx.load_from_string(self._content)
        for deferred in model.training_info:
            model.graph.node.extend(deferred.algorithm.node)
            model.graph.initializer.extend(deferred.algorithm.initializer)
        for key, size in self._metadata.internal_state_sizes.items():
            nodes, shape = model.graph.node, ("batch", size)
            (index,) = (i for i, node in enumerate(nodes) if STATE_PREFIX + key in node.output)
            del nodes[index]
            model.graph.input.append(make_value_info(STATE_PREFIX + key, np.int64, shape))
            model.graph.output.append(make_value_info(NEXT_STATE_PREFIX + key, np.int64, shape))
        for name in self._inner_output_names:
            output_shape = "batch", *self._metadata.output_shapes[name]
            model.graph.output.append(make_value_info(name, np.int64, output_shape))
        # Some runtimes read the file again later, so it must exist for as long as this object.
        path = Path(tempfile.mkdtemp(prefix="hwrc-"), "model.onnx")
        weakref.finalize(self, shutil.rmtree, path.parent, ignore_errors=True)
        onnx.save(model, path)
        return RUNTIMES[self.runtime](path, self.threads)

    @contextmanager
    def _translate_errors(self, error_class: type[HwrcError], failure: str) -> Iterator[None]:
        """Prefix errors with the path, and convert the runtime's own to `error_class`."""
        try:
            with prefix_errors(self.path):
                yield
        except (HwrcError, MemoryError, OSError):
            raise
        except Exception as error:  # The runtimes' exceptions share no narrower base class.
            reason = " ".join(str(error).split())[:600]
            raise error_class(f"{self.path}: {self.runtime} {failure} ({reason})") from error
