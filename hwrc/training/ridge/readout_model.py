"""Training a model that is not tuned: a fixed network, or a physical device, and a readout."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from hwrc.data.samples import Samples
from hwrc.program import ModelFile
from hwrc.reservoirs.physical.front_ends import DeviceFrontEnd
from hwrc.settings.devices import DeviceSettings, ReadoutSettings
from hwrc.training.preparation.checks import check_memory, check_readout_size, check_training_data
from hwrc.training.preparation.defaults import build_pool_ops, compute_default_washout
from hwrc.training.preparation.diagnostics import diagnose_data
from hwrc.training.preparation.excerpts import select_excerpt
from hwrc.training.preparation.statistics import InputStatistics
from hwrc.training.result import TrainingResult

if TYPE_CHECKING:
    from hwrc.nn.signal_network import SignalNetwork
    from hwrc.program import Pool

ReadoutSettingsT = TypeVar("ReadoutSettingsT", bound=ReadoutSettings)

_CALIBRATION_STEPS, _CALIBRATION_SERIES, _CALIBRATION_INSTANCES = 2048, 16, 4
_TRAINING_INSTANCE_BIT = 1 << 30
"""Flipped in the index of each training instance, so that no Monte Carlo run tests on one."""


def resolve_readout_settings(train: Samples, settings: ReadoutSettingsT) -> ReadoutSettingsT:
    """Return `settings` with `washout` and `pooling` set, after validating them against `train`."""
    check_training_data(train, settings)
    washout = settings.washout
    if washout is None:
        washout = compute_default_washout(train, getattr(settings, "leak", 1))
    pooling = None if train.has_step_targets else settings.pooling or "mean"
    check_readout_size(train, getattr(settings, "units", train.channel_count), pooling)
    return replace(settings, washout=washout, pooling=pooling)


def build_identity_network(
    statistics: InputStatistics, pool_ops: "list[Pool]", settings: ReadoutSettings
) -> "SignalNetwork":
    """Return a network whose features are its quantized input, pooled by `pool_ops`."""
    from hwrc.nn.inputs import InputQuantizer
    from hwrc.nn.signal_network import SignalNetwork

    return SignalNetwork(
        InputQuantizer(statistics.build_input_port(settings.state_bits)), pools=pool_ops
    )


def fit_readout_model(
    train: Samples,
    settings: ReadoutSettingsT,
    build_network: "Callable[[InputStatistics, list[Pool], ReadoutSettingsT], SignalNetwork]" = (
        build_identity_network
    ),
) -> TrainingResult:
    """Fit a readout, on the CPU, to the network that `build_network` returns.

    With `DeviceSettings`, `train.inputs` drive a simulated device, and the program's input is that
    device's output. Otherwise the program's input is `train.inputs`.
    """
    settings = resolve_readout_settings(train, settings)
    washout = settings.washout or 0
    diagnostics = diagnose_data(train, washout)

    from hwrc.training.ridge.extractors import FeatureExtractor, create_torch_extractor
    from hwrc.training.ridge.problem import ReadoutProblem
    from hwrc.training.ridge.threads import limit_blas_threads
    from hwrc.training.ridge.trainer import FloatReferenceModel, ReadoutTrainer

    statistics, front_end = diagnostics.input_statistics, None
    instances: list[DeviceSettings] = []
    if isinstance(settings, DeviceSettings):
        channels, instances = statistics.channels, _list_training_instances(settings)
        front_end = DeviceFrontEnd(
            settings,
            channels.mean.tolist(),
            channels.std.tolist(),
            channels.max_magnitude.tolist(),
            train.channel_names,
            train.sample_rate,
        )
        statistics = _measure_device_outputs(front_end, instances, diagnostics.samples)
    network = build_network(statistics, build_pool_ops(train, settings, 1), settings)

    def create_extractors(network: "SignalNetwork") -> Iterator[FeatureExtractor]:
        for instance in map(front_end.replace_settings, instances) if front_end else [None]:
            yield create_torch_extractor(network, front_end=instance)

    problem = ReadoutProblem(diagnostics, has_raw_input=False)
    check_memory(len(network.get_feature_units()), problem.output_count)
    trainer = ReadoutTrainer(
        problem, washout, settings.ridge, create_extractors, instance_count=len(instances) or 1
    )
    with limit_blas_threads(train, network.unit_count):
        _, fit = trainer.fit_readout(network, settings.readout_bits, None, problem.task.has_classes)
    record = asdict(replace(settings, ridge=fit.ridge)) | (
        front_end.to_settings() if front_end else {}
    )
    create_extractor = partial(create_torch_extractor, front_end=front_end)
    return TrainingResult(
        ModelFile(network.lower(), settings.model, record),
        network,
        FloatReferenceModel(network, trainer, fit.ridge, create_extractor=create_extractor),
        diagnostics.warnings,
        fit.validation,
    )


def _list_training_instances(settings: DeviceSettings) -> list[DeviceSettings]:
    """Return the settings of each device instance on whose outputs the readout is fitted."""
    if settings.fit_on == "copies":
        first_index = settings.instance ^ _TRAINING_INSTANCE_BIT
        return [replace(settings, instance=first_index ^ i) for i in range(settings.copies)]
    return [settings.remove_nonidealities() if settings.fit_on == "ideal" else settings]


def _measure_device_outputs(
    front_end: DeviceFrontEnd, instances: list[DeviceSettings], train: Samples
) -> InputStatistics:
    """Return the statistics of the first `instances`' outputs on an excerpt of `train`."""
    series = select_excerpt(train, _CALIBRATION_STEPS, _CALIBRATION_SERIES).inputs
    segments = [x[:_CALIBRATION_STEPS] for x in series]
    segments = segments[:: -(-len(segments) // (4 * _CALIBRATION_SERIES))]
    devices = map(front_end.replace_settings, instances[:_CALIBRATION_INSTANCES])
    outputs = [device.compute_outputs(x[None])[0] for device in devices for x in segments]
    return InputStatistics(Samples(outputs))
