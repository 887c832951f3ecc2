"""Run ONNX files on onnxruntime in an emulated Python, with the protocol of `ServerSession`.

This script runs without hwrc, so it imports only NumPy and onnxruntime.
"""

import json
import sys
from base64 import b64decode, b64encode
from functools import lru_cache
from typing import Any

import numpy as np


def encode_tensor(array: np.ndarray) -> dict[str, Any]:
    """Return `array` as a JSON object with base64 data."""
    data = b64encode(array.tobytes()).decode()
    return {"type": array.dtype.name, "shape": array.shape, "data": data}


def decode_tensor(tensor: dict[str, Any]) -> np.ndarray:
    """Return the array that `encode_tensor` encoded."""
    return np.frombuffer(b64decode(tensor["data"]), tensor["type"]).reshape(tensor["shape"])


@lru_cache(maxsize=2)
def load_session(path: str, session_id: str) -> Any:
    """Load the file at `path`. `session_id` distinguishes successive files at one path."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def handle_request(request: dict[str, Any]) -> dict[str, Any]:
    """Return the encoded outputs for `request`, or onnxruntime's error message."""
    try:
        session = load_session(request["path"], request["id"])
        feeds = {name: decode_tensor(tensor) for name, tensor in request["feeds"].items()}
        outputs = zip(session.get_outputs(), session.run(None, feeds), strict=True)
        return {"outputs": {output.name: encode_tensor(array) for output, array in outputs}}
    except Exception as error:  # onnxruntime's exceptions share no narrower base class.
        return {"error": str(error)}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(handle_request(json.loads(line))), flush=True)
