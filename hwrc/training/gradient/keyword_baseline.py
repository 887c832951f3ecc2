"""Training of `ds-cnn`, and its ONNX files, which take raw audio as `vir-stream`'s export does."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx.compose
import onnx.parser
import torch

from hwrc.data.samples import Samples
from hwrc.files import write_atomically
from hwrc.nn.ds_cnn import DSCNN
from hwrc.nn.inputs import InputQuantizer
from hwrc.nn.log_mel import LogMelFrontEnd, build_audio_port
from hwrc.program import Builder, ModelFile, Output, SeriesInput
from hwrc.program.graph import Window
from hwrc.program.ops.spectrum import DECIBELS_PER_STEP, add_log_mel
from hwrc.settings.ds_cnn import FRONT_END_PREFIX, DSCNNSettings
from hwrc.settings.streams import StreamSettings
from hwrc.targets.onnx.export import OPSET_VERSION, build_model
from hwrc.targets.onnx.metadata import write_metadata
from hwrc.tasks import get_task
from hwrc.training.environment import is_main_process, resolve_device
from hwrc.training.gradient.baseline_export import convert_to_onnx
from hwrc.training.gradient.distributed import join_process_group
from hwrc.training.gradient.streams import choose_stream_recipe
from hwrc.training.gradient.trainer import GradientTrainer
from hwrc.training.gradient.window_augmentation import SpectrogramAugmentation
from hwrc.training.gradient.window_dataset import (
    compute_features,
    compute_noise_features,
    cut_segments,
)

BAND_COUNT = LogMelFrontEnd.channels
_MIN_FRAMES, _MAX_FRAMES = 10, 512
_CALIBRATION_WINDOWS = 256


def train_keyword_baseline(
    samples: Samples,
    settings: DSCNNSettings,
    float_path: Path,
    int8_path: Path,
    device: str | None = None,
    checkpoint: Path | None = None,
) -> None:
    """Train on windows that hold 95% of the clips whole, and write both ONNX files."""
    if (mask := samples.is_validation) is not None and not mask.all():
        samples = samples.take(np.flatnonzero(~mask))
    port = build_audio_port(samples.sample_rate, samples.channel_names)
    quantizer = InputQuantizer(port, LogMelFrontEnd(samples.sample_rate))
    assert isinstance(samples.inputs, list)
    features = compute_features(samples.inputs, quantizer)
    frame_count = int(
        np.clip(np.quantile(list(map(len, features)), 0.95), _MIN_FRAMES, _MAX_FRAMES)
    )
    length = frame_count * quantizer.period
    segments = cut_segments(samples, features, Window(length, length), quantizer.period)
    noise = torch.from_numpy(compute_noise_features(samples, quantizer, settings.seed))
    recipe = choose_stream_recipe(
        segments,
        StreamSettings(
            epochs=settings.epochs,
            batch_size=settings.batch_size,
            learning_rate=settings.learning_rate,
        ),
        SpectrogramAugmentation(frame_count, noise, DECIBELS_PER_STEP),
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        module = DSCNN(BAND_COUNT, len(samples.labels))
    module.to(join_process_group(resolve_device(device)))
    trainer = GradientTrainer(module, segments, recipe, seed=settings.seed, checkpoint=checkpoint)
    trainer.train_phase(recipe.float_phase)
    if not is_main_process():
        return
    class_count = len(samples.labels)
    output = get_task(samples).build_output(samples, np.ones(class_count), np.zeros(class_count))
    windows = segments.images[trainer.sample_indices(_CALIBRATION_WINDOWS)]
    resolved = replace(settings, epochs=recipe.float_phase.epochs, batch_size=recipe.batch_size)
    export_keyword_baseline(
        module.cpu(),
        port,
        output,
        windows[:, :frame_count, :BAND_COUNT],
        float_path,
        int8_path,
        asdict(resolved) | {"curve": trainer.curve},
    )


def export_keyword_baseline(
    module: DSCNN,
    port: SeriesInput,
    output: Output,
    calibration_features: np.ndarray,
    float_path: Path,
    int8_path: Path,
    settings: dict[str, Any] | None = None,
) -> None:
    """Write the integer front end followed by `module`, in float32 and in int8.

    `calibration_features` is `[count, frames, bands]`. A clip with fewer frames is padded with
    silence, and a longer one is scored whole.
    """
    frame_count = calibration_features.shape[1]
    front_end = _build_front_end(port, frame_count)
    networks = convert_to_onnx(
        module, calibration_features.astype(np.float32), {0: "batch", 1: "frames"}, OPSET_VERSION
    )
    settings = {**(settings or {}), "feature_shape": [frame_count, BAND_COUNT]}
    for network, path in zip(networks, (float_path, int8_path), strict=True):
        onnx.compose.add_prefix(network, "network/", rename_outputs=False, inplace=True)
        network.ir_version = front_end.ir_version = max(network.ir_version, front_end.ir_version)
        connection = front_end.graph.output[0].name, network.graph.input[0].name
        model = onnx.compose.merge_models(front_end, network, [connection], producer_name="hwrc")
        write_metadata(model, port, output, DSCNNSettings.model, settings)
        write_atomically(path, model.SerializeToString())


def _build_front_end(port: SeriesInput, min_frames: int) -> onnx.ModelProto:
    """Return the graph from raw audio to float32 `[batch, max(frames, min_frames), bands]`."""
    builder = Builder(port)
    add_log_mel(builder, 0, port.sample_rate, BAND_COUNT)
    program = builder.finish(Output(np.ones(BAND_COUNT), np.zeros(BAND_COUNT)))
    log_mel = build_model(ModelFile(program), streaming=False)
    del log_mel.metadata_props[:]
    padding = onnx.parser.parse_model(
        f"""<ir_version: {log_mel.ir_version}, opset_import: ["": {OPSET_VERSION}]>
        padding (float[batch, frames, {BAND_COUNT}] bands) => (float[batch, ?, {BAND_COUNT}] padded)
        <int64[1] min_frames = {{{min_frames}}}, int64[1] no_frames = {{0}},
         int64[1] axes = {{1}}> {{
            frame_count = Shape<start = 1, end = 2>(bands)
            shortfall = Sub(min_frames, frame_count)
            padded_frames = Max(shortfall, no_frames)
            pads = Concat<axis = 0>(no_frames, padded_frames)
            padded = Pad(bands, pads, , axes)
        }}"""
    )
    connection = log_mel.graph.output[0].name, "padding/bands"
    padding = onnx.compose.add_prefix(padding, "padding/")
    model = onnx.compose.merge_models(log_mel, padding, [connection], outputs=["padding/padded"])
    return onnx.compose.add_prefix(model, FRONT_END_PREFIX, rename_inputs=False)
