"""Calibrated class probabilities and the rejection of a prediction, as nodes of a head."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hwrc.data.metrics import select_scored_rows
from hwrc.data.samples import Samples
from hwrc.inference import create_model
from hwrc.program import ArgMax, ModelFile, Multiply, Range, Rescale, Softmax, Table
from hwrc.program.formats import MAX_SHIFT
from hwrc.program.outputs import HeadBuilder
from hwrc.progress import log_info
from hwrc.tasks.events import PROBABILITY_ONE
from hwrc.training.calibration.distance import GATE_BITS, add_distance_gate
from hwrc.training.calibration.sampling import sample_recordings

if TYPE_CHECKING:
    from hwrc.training.result import ValidationScores

_MAX_SCORE_VALUES = 2**18
_MAX_MEAN_CONFIDENCE = 0.998
"""Correlated rows, such as the steps of one recording, cannot support a higher confidence."""
_MAX_LOGIT_STEP = 1 / 8
"""In nats per LSB. It bounds the softmax table at 180 entries."""
_MAX_EXPONENTIAL = 2**15 - 1
_LOGIT_RANGE = Range.signed(16)


def add_probability_outputs(
    file: ModelFile, train: Samples, validation: "ValidationScores | None"
) -> ModelFile:
    """Return `file` with a new head, whose outputs are `probabilities` and `label`.

    `probabilities = softmax(gate × scores / temperature)`, where the gate falls from 1 to 0 for
    input that is far from `train`. `label` is −1 unless one probability is a clear majority.
    """
    file = replace(file, program=replace(file.program, head=None))
    program = file.program
    if validation:
        temperature = fit_temperature(validation.scores, validation.targets)
    else:
        log_info("Warning: no data was held out for calibration, so confidences may be too high.")
        temperature = fit_temperature(*_score_training_data(file, train))
    builder = HeadBuilder(program)
    scores = program.named_outputs["windows" if program.window else "result"]
    nats_per_lsb = float(program.output.scale[0]) / temperature
    shift = min(max(math.floor(math.log2(_MAX_LOGIT_STEP / nats_per_lsb)), 0), MAX_SHIFT)
    logits = builder.add(Rescale(shift, _LOGIT_RANGE), scores, name="logits")
    gate = add_distance_gate(builder, file, scores, train)
    if gate:
        product = builder.add(Multiply(), logits, gate, name="gated_product")
        logits = builder.add(Rescale(GATE_BITS, _LOGIT_RANGE), product, name="gated_logits")
    table = _build_exponential_table(nats_per_lsb * 2**shift)
    probabilities = builder.add(Softmax(table), logits, name="probabilities")
    min_confidence = 0.6 if program.output.channels == 2 else 0.5
    threshold = int(min_confidence * PROBABILITY_ONE) + 1
    label = builder.add(ArgMax(threshold), probabilities, name="label")
    record = {
        "temperature": temperature,
        "min_confidence": min_confidence,
        "has_distance_gate": bool(gate),
        "validation_rows": len(validation.targets) if validation else 0,
    }
    return replace(
        file,
        program=builder.attach_outputs(probabilities=probabilities, label=label),
        settings={**file.settings, "calibration": record},
    )


def fit_temperature(scores: np.ndarray, class_indices: np.ndarray) -> float:
    """Return the temperature at which the mean confidence in `scores` equals their accuracy.

    The accuracy is `(correct + 1) / (rows + 2)`, so a few correct rows do not imply certainty.
    """
    correct_count = np.count_nonzero(scores.argmax(1) == class_indices)
    accuracy = min((correct_count + 1) / (len(scores) + 2), _MAX_MEAN_CONFIDENCE)
    scores = scores[:: -(-scores.size // _MAX_SCORE_VALUES)].astype(np.float64)
    gaps = scores.max(1, keepdims=True) - scores
    mean_gap = float(gaps.mean()) or 1.0
    low, high = mean_gap / 200, mean_gap * 20
    for _ in range(24):
        temperature = math.sqrt(low * high)
        confidence = np.mean(1 / np.exp(-gaps / temperature).sum(1))
        low, high = (temperature, high) if confidence > accuracy else (low, temperature)
    return temperature


def _score_training_data(file: ModelFile, train: Samples) -> tuple[np.ndarray, np.ndarray]:
    samples = sample_recordings(train)
    outputs, scored = create_model(file).select_engine(samples).compute_scored_outputs(samples)
    return select_scored_rows(outputs["scores"], scored)


def _build_exponential_table(nats_per_lsb: float) -> Table:
    """Return `exp(−gap)` for each logit gap in LSBs, up to the first that rounds to zero."""
    gaps = np.arange(math.ceil(math.log(2 * _MAX_EXPONENTIAL + 1) / nats_per_lsb) + 1)
    return Table(np.rint(_MAX_EXPONENTIAL * np.exp(-gaps * nats_per_lsb)).astype(np.int64), 0)
