"""The description of a model that `hwrc inspect --json` prints."""

from typing import Any

from hwrc.inference.integer import Model
from hwrc.inference.predictor import Predictor
from hwrc.program import Program


def summarize_model(predictor: Predictor) -> dict[str, Any]:
    """Return the task, ports, scores, costs and settings, and the ops if there is a program."""
    port, output, settings = predictor.input, predictor.output, dict(predictor.settings)
    settings.pop("scores", None)
    summary = {
        "name": predictor.name,
        "task": predictor.task.name,
        "input": {
            "dtype": "float32" if port.type.is_series else "uint8",
            "shape": port.type.shape,
            "names": getattr(port, "names", ()),
            "sample_rate": getattr(port, "sample_rate", 0),
        },
        "output": {"channels": output.channels, "labels": output.labels, "names": output.names},
        "outputs": list(predictor.output_names),
        "window": predictor.window and predictor.window._asdict(),
        "scores": predictor.test_scores,
        "footprint": settings.pop("footprint", None),
        "settings": settings,
    }
    if isinstance(predictor, Model):
        summary.update(footprint=predictor.footprint(), ops=_summarize_ops(predictor.program))
    return summary


def _summarize_ops(program: Program) -> list[dict[str, Any]]:
    return [
        {
            "name": node.name,
            "op": type(node.op).__name__,
            "inputs": node.inputs,
            "weight": next((type(weight).__name__ for weight in node.op.weights), None),
            "shape": result_type.shape,
            "range": [result_type.range.low, result_type.range.high],
            "bits": result_type.range.bits,
        }
        for node, result_type in zip(program.nodes, program.types[1:], strict=True)
    ]
