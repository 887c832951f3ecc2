"""The training pipeline of an ESN or R²SP: tune, build the fixed layers, prune, fit the readout."""

from dataclasses import asdict, replace

import numpy as np

from hwrc.nn.signal_network import SignalNetwork
from hwrc.program import ModelFile
from hwrc.reservoirs.imported_weights import ImportedWeights
from hwrc.settings.signals import ResolvedSignalSettings, SignalSettings
from hwrc.training.environment import resolve_device
from hwrc.training.preparation.checks import check_memory
from hwrc.training.preparation.diagnostics import DataDiagnostics
from hwrc.training.result import TrainingResult
from hwrc.training.ridge.extractors import (
    FeatureExtractor,
    create_simulator_extractor,
    create_torch_extractor,
)
from hwrc.training.ridge.network_builder import NetworkBuilder
from hwrc.training.ridge.problem import ReadoutProblem
from hwrc.training.ridge.pruning import prune_network
from hwrc.training.ridge.regression import CPU, RidgeSolution
from hwrc.training.ridge.threads import limit_blas_threads
from hwrc.training.ridge.trainer import FloatReferenceModel, ReadoutTrainer
from hwrc.training.tuning import tune_settings

READOUT_WEIGHTS_KEY = "readout"
"""Key of the unquantized readout in `ModelFile.float_weights`. It is part of the file format."""
_MIN_GPU_PRODUCTS = 2e11
"""With fewer multiplications in the Gram sums, the CPU finishes before CUDA is initialized."""


def fit_signal_model(
    diagnostics: DataDiagnostics,
    requested: SignalSettings,
    settings: ResolvedSignalSettings,
    device_name: str | None,
    imported_weights: ImportedWeights | None,
    validate: bool = False,
) -> tuple[TrainingResult, float]:
    """Train on `diagnostics.samples`. `settings` is `requested` with defaults applied.

    Also return the out-of-fold loss, which is measured for a classifier or if `validate`.
    """
    device, problem = resolve_device(device_name), ReadoutProblem(diagnostics)
    builder = NetworkBuilder(diagnostics.input_statistics, imported_weights, settings.hop)

    def create_extractors(network: SignalNetwork) -> list[FeatureExtractor]:
        if device_name is not None and device.type != "cpu":
            return [create_torch_extractor(network, device)]
        return [create_simulator_extractor(network.lower())]

    with limit_blas_threads(problem.samples, settings.units):
        ridge = None
        if requested.tune:
            settings, ridge = tune_settings(requested, settings, problem, builder)
        network = builder.build_network(settings)
        row_count = problem.build_dataset(network, settings.washout).row_count
        feature_count = len(network.get_feature_units())
        # The first check ran before torch was imported, when more memory was free.
        check_memory(feature_count, problem.output_count)
        if device_name is None and row_count * feature_count**2 < _MIN_GPU_PRODUCTS:
            device = CPU
        trainer = ReadoutTrainer(
            problem, settings.washout, settings.ridge, create_extractors, device
        )
        ridge = prune_network(network, trainer, builder, settings, ridge)
        validate = validate or problem.task.has_classes
        solution, fit = trainer.fit_readout(network, settings.readout_bits, ridge, validate)

    window, hop = network.window or (0, 0)
    file = ModelFile(
        network.lower(),
        settings.model,
        asdict(replace(settings, ridge=fit.ridge, window=window, hop=hop)),
        float_weights=network.get_float_weights() | {READOUT_WEIGHTS_KEY: solution.float_weights},
    )
    float_trainer = replace(
        trainer, create_extractors=lambda network: [create_torch_extractor(network)], device=CPU
    )
    # An imported readout is not valid for a pruned or rescaled reservoir.
    is_modified = settings.prune or requested.spectral_radius is not None
    imported = None if is_modified else _convert_readout(imported_weights, problem, network)
    float_model = FloatReferenceModel(network, float_trainer, fit.ridge, imported)
    result = TrainingResult(file, network, float_model, diagnostics.warnings, fit.validation)
    return result, fit.holdout_loss


def _convert_readout(
    imported_weights: ImportedWeights | None, problem: ReadoutProblem, network: SignalNetwork
) -> RidgeSolution | None:
    """Return the imported readout as a float solution, if it matches the features of `network`."""
    if imported_weights is None or imported_weights.readout is None or network.pools:
        return None
    quantizer = network.input_quantizer
    weights = imported_weights.readout
    bias = -problem.get_target_offset(network).astype(np.float64)
    if imported_weights.readout_bias is not None:
        bias += imported_weights.readout_bias
    if (direct_weights := imported_weights.readout_input) is not None:
        gains = np.ldexp(1.0, quantizer.fraction_bits - quantizer.port.exponent)
        weights = np.hstack([weights, direct_weights * gains])
        bias += direct_weights @ quantizer.port.offset
    if weights.shape[1] != len(network.get_feature_units()):
        return None
    weights = weights / 2**network.fraction_bits
    return RidgeSolution(weights, bias, np.zeros(len(bias), int), weights)
