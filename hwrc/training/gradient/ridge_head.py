"""The fit of a classifier's head by ridge regression on fixed features (ViR, Eq. 6)."""

import numpy as np
import torch
import torch.nn.functional as F

from hwrc.data.samples import Samples
from hwrc.nn.classifier import QuantClassifier
from hwrc.nn.linear import QuantLinear
from hwrc.progress import track_progress
from hwrc.training.gradient import distributed
from hwrc.training.gradient.recipe import get_max_batch_size
from hwrc.training.ridge.regression import (
    RidgeConfig,
    RidgeRegression,
    compute_moments,
)
from hwrc.training.ridge.validation import cross_validate

_FOLD_COUNT = 3
_FLOAT_FRACTION_BITS = 12
"""Float features are scaled to this resolution, which sets the minimum ridge penalty."""


@torch.no_grad()
def fit_ridge_head(model: QuantClassifier, train: Samples) -> None:
    """Fit the last layer of `model` on its float or quantized features, as its mode selects.

    Under torchrun, each process accumulates the moments of its own batches.
    """
    *body, head = model.eval().layers.layers.values()
    assert isinstance(head, QuantLinear)
    images, labels = train.images, torch.as_tensor(np.asarray(train.targets))
    device, class_count = head.weight.device, len(train.labels)
    size = head.weight.shape[1] + 1 + class_count
    fold_moments = torch.zeros(_FOLD_COUNT, size, size, dtype=torch.float64, device=device)
    batch_size, feature_bits = get_max_batch_size(images), _FLOAT_FRACTION_BITS
    starts = range(0, len(images), batch_size)
    if head.is_quantized:
        feature_bits = model.run_layers(
            torch.tensor(images[:1], device=device), *body
        ).fraction_bits
    own_starts = starts[distributed.get_rank() :: distributed.get_world_size()]
    for start in track_progress(own_starts, "Summing features"):
        rows = slice(start, start + batch_size)
        pixels = torch.tensor(images[rows], device=device)
        features = model.run_layers(pixels, *body).values * 2.0**feature_bits
        targets = F.one_hot(labels[rows].to(device), class_count).double()
        for fold in range(_FOLD_COUNT):
            fold_rows = slice(fold, None, _FOLD_COUNT)
            fold_moments[fold] += compute_moments(features[fold_rows], targets[fold_rows])
    distributed.sum_across_processes(fold_moments)
    weight_bits = head.weight_quantizer.range.bits if head.is_quantized else None
    config = RidgeConfig(class_count, weight_bits, is_classification=True)
    ridge = cross_validate(fold_moments, config)[0]
    solution = RidgeRegression(fold_moments.sum(0), config).solve(ridge)
    score_bits = int(solution.fraction_bits[0])
    head.weight.copy_(torch.tensor(np.ldexp(solution.weights, feature_bits - score_bits)))
    head.bias.copy_(torch.tensor(np.ldexp(solution.bias, -score_bits)))
    head.weight_fraction_bits.fill_(score_bits - feature_bits)
