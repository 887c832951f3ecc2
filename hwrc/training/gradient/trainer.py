"""The epoch loop of gradient training, with checkpoints, CUDA graphs and data parallelism."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, NotRequired, TypedDict

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from hwrc.data.samples import Samples
from hwrc.data.storage import Images
from hwrc.errors import DataError, TrainingError
from hwrc.files import stage_output_file
from hwrc.nn.linear import QuantLinear
from hwrc.progress import log_info, track_progress
from hwrc.training.gradient import distributed
from hwrc.training.gradient.cuda_graph import GraphedFunction
from hwrc.training.gradient.optimizers import CombinedOptimizer
from hwrc.training.gradient.recipe import TrainingPhase, TrainingRecipe, get_max_batch_size

_CHECKPOINT_ERRORS = OSError, EOFError, RuntimeError, ValueError, LookupError, UnpicklingError
_MIN_LOGGED_EPOCH_SECONDS = 2
_MAX_SHORT_EPOCH_LOG_LINES = 30
_LOSS_CHECK_INTERVAL = 50
"""Steps between reads of the loss, each of which synchronizes the device."""


class EpochRecord(TypedDict):
    """One entry of the learning curve. Model files store these keys."""

    phase: str
    epoch: int
    loss: float
    seconds: float
    validation_accuracy: NotRequired[float]


@torch.no_grad()
def compute_class_scores(model: nn.Module, inputs: Images, mirror: bool = False) -> np.ndarray:
    """Return `[count, classes]` scores in bounded memory. `mirror` reverses the images' columns."""
    device = next(model.eval().parameters()).device
    batch_size, columns = get_max_batch_size(inputs), slice(None, None, -1 if mirror else 1)
    starts = range(0, len(inputs), batch_size)
    batches = (inputs[start : start + batch_size][:, :, columns].copy() for start in starts)
    return np.concatenate([model(torch.from_numpy(batch).to(device)).cpu() for batch in batches])


class GradientTrainer:
    """Trains a classifier on an array of equally shaped inputs, one phase at a time.

    The state is saved to `checkpoint` after each epoch, and loaded from it if it exists.
    With `flip=None`, an early epoch measures whether mirrored images keep their class.
    """

    def __init__(
        self,
        model: nn.Module,
        train: Samples,
        recipe: TrainingRecipe,
        *,
        seed: int = 0,
        flip: bool | None = False,
        validation: Samples | None = None,
        checkpoint: Path | None = None,
    ) -> None:
        self.model, self.recipe, self.seed, self.flip = model, recipe, seed, flip
        self.inputs, self.labels = train.images, np.asarray(train.targets)
        self.train, self.validation, self.checkpoint = train, validation, checkpoint
        self.device = next(model.parameters()).device
        self.curve: list[EpochRecord] = []
        self._phase_results: dict[str, dict[str, Any]] = {}
        """The model's state at the end of each completed phase."""
        self._resumed_state: dict[str, Any] = {}
        if checkpoint and checkpoint.exists():
            with self._translate_checkpoint_errors():
                state = self._resumed_state = torch.load(checkpoint, self.device, weights_only=True)
                self.curve, self.flip = state["curve"], state["flip"]
                self._phase_results = state["finished"]
            log_info(f"Resuming after epoch {len(self.curve)}, from {checkpoint}")

    def train_phase(self, phase: TrainingPhase) -> None:
        """Run the remaining epochs of `phase`, or load its result if the checkpoint has it."""
        if phase.name in self._phase_results:
            with self._translate_checkpoint_errors():
                self.model.load_state_dict(self._phase_results[phase.name])
            return
        recipe = self.recipe
        optimizer = CombinedOptimizer(self.model, recipe.learning_rate, recipe.weight_decay)
        completed_epochs = sum(record["phase"] == phase.name for record in self.curve)
        if completed_epochs:
            with self._translate_checkpoint_errors():
                self.model.load_state_dict(self._resumed_state["model"])
                optimizer.load_state_dict(self._resumed_state["optimizers"])
        train_step = self._build_train_step(optimizer)
        log_interval = math.ceil(phase.epochs / _MAX_SHORT_EPOCH_LOG_LINES)
        for epoch in range(completed_epochs, phase.epochs):
            if self.flip is None and epoch >= phase.epochs / 10:
                self.flip = self._is_mirror_invariant()
                log_info(f"Training {'with' if self.flip else 'without'} mirrored images")
            record = self._train_epoch(phase, epoch, train_step, optimizer)
            self.curve.append(record)
            is_slow = record["seconds"] > _MIN_LOGGED_EPOCH_SECONDS
            if is_slow or (phase.epochs - epoch - 1) % log_interval == 0:
                log_info(_format_epoch(record, phase))
            self._save_checkpoint(optimizer)
        self.recompute_norm_statistics()
        self._phase_results[phase.name] = copy.deepcopy(self.model.state_dict())

    def sample_indices(self, count: int) -> np.ndarray:
        """Return up to `count` training indices, which are equal in every process and run."""
        indices = np.random.default_rng(self.seed).permutation(len(self.inputs))
        if self.recipe.max_class_size:
            # Batch norm statistics must come from the class proportions of an epoch.
            indices = np.random.default_rng(self.seed).permutation(self._limit_classes(indices))
        return indices[:count]

    def _limit_classes(self, indices: np.ndarray) -> np.ndarray:
        """Return the first `recipe.max_class_size` of the `indices` of each class."""
        labels, limit = self.labels[indices], self.recipe.max_class_size
        return np.concatenate([indices[labels == label][:limit] for label in np.unique(labels)])

    def get_calibration_batch(self) -> np.ndarray:
        """Return the unaugmented training inputs on which quantization scales are chosen."""
        return self.inputs[self.sample_indices(2 * get_max_batch_size(self.inputs))]

    @torch.no_grad()
    def recompute_norm_statistics(self) -> None:
        """Measure each batch norm's statistics again, since running averages lag the weights."""
        norms: list[Any] = [m for m in self.model.train().modules() if _has_unfolded_norm(m)]
        if not norms:
            return
        indices = self.sample_indices(2048)
        batches = np.array_split(indices, -(-len(indices) // get_max_batch_size(self.inputs)))
        augmentation, generator = self.recipe.augmentation, torch.Generator().manual_seed(self.seed)
        for batch_count, batch in enumerate(batches, 1):
            for norm in norms:
                norm.momentum = 1 / batch_count
            inputs = torch.from_numpy(self.inputs[batch]).to(self.device)
            if not self.recipe.has_clean_norm_statistics:
                parameters = augmentation.draw_parameters(
                    len(batch), inputs.shape[1:], False, generator
                )
                inputs = augmentation.transform_batch(inputs, parameters.to(self.device))
            self.model(inputs)
        for norm in norms:
            norm.momentum = 0.1

    def _build_train_step(self, optimizer: CombinedOptimizer) -> Callable[..., Tensor]:
        """Return a function that trains on one batch of CPU tensors and returns the loss."""
        is_distributed = distributed.get_world_size() > 1
        model = DistributedDataParallel(self.model) if is_distributed else self.model

        @_allow_tf32()
        def train_step(*batch: Tensor) -> Tensor:
            inputs, labels, augmentation_parameters = (x.to(self.device) for x in batch)
            model.zero_grad()
            scores = model(
                self.recipe.augmentation.transform_batch(inputs, augmentation_parameters)
            )
            loss = F.cross_entropy(scores, labels, label_smoothing=self.recipe.label_smoothing)
            loss.backward()
            optimizer.step()
            return loss.detach()

        if self.device.type == "cuda" and not is_distributed:
            return GraphedFunction(train_step, self.device)
        return train_step

    def _draw_epoch_batches(self) -> tuple[np.ndarray, Tensor]:
        """Return this process's sample indices `[steps, batch]` and augmentation parameters."""
        # The seed depends on the epoch, so a resumed run draws the same batches.
        seed = np.random.SeedSequence([self.seed, len(self.curve)]).generate_state(1)
        generator = torch.Generator().manual_seed(int(seed[0]))
        indices = torch.randperm(len(self.inputs), generator=generator)
        if self.recipe.max_class_size:
            indices = torch.from_numpy(self._limit_classes(indices.numpy()))
            indices = indices[torch.randperm(len(indices), generator=generator)]
        sample_count, world_size = len(indices), distributed.get_world_size()
        DataError.require(
            sample_count >= 2 * world_size,
            f"training requires at least 2 samples per process, so {2 * world_size}; "
            f"the data has {sample_count}",
        )
        local_batch_size = max(min(self.recipe.batch_size, sample_count) // world_size, 2)
        shape = sample_count // (world_size * local_batch_size), world_size, local_batch_size
        indices = indices[: math.prod(shape)]
        parameters = self.recipe.augmentation.draw_parameters(
            len(indices), self.inputs.shape[1:], bool(self.flip), generator
        )
        rank = distributed.get_rank()
        return indices.view(shape)[:, rank].numpy(), parameters.unflatten(0, shape)[:, rank]

    def _train_epoch(
        self,
        phase: TrainingPhase,
        epoch: int,
        train_step: Callable[..., Tensor],
        optimizer: CombinedOptimizer,
    ) -> EpochRecord:
        start_time = time.perf_counter()
        batches, augmentation_parameters = self._draw_epoch_batches()
        step_count, total_loss = len(batches), torch.zeros((), device=self.device)
        self.model.train()
        description = f"{phase.name.capitalize()} epoch {epoch + 1}/{phase.epochs}"
        for step in track_progress(range(step_count), description):
            progress = (epoch + (step + 0.5) / step_count) / phase.epochs
            optimizer.set_learning_rate_factor(phase.get_learning_rate_factor(progress))
            inputs, labels = (
                torch.from_numpy(x[batches[step]]) for x in (self.inputs, self.labels)
            )
            total_loss += train_step(inputs, labels, augmentation_parameters[step])
            if step % _LOSS_CHECK_INTERVAL == 0 or step == step_count - 1:
                batch_count = distributed.get_world_size() * (step + 1)
                loss = float(distributed.sum_across_processes(total_loss.clone())) / batch_count
                TrainingError.require(
                    loss < 1e3 * math.log(self.labels.max() + 2),
                    f"training diverged in {phase.name} epoch {epoch + 1}, where the loss reached "
                    f"{loss:.3g}; use a learning rate below {self.recipe.learning_rate:g}",
                )
        distributed.broadcast_buffers(self.model)
        seconds = round(time.perf_counter() - start_time, 4)
        record = EpochRecord(phase=phase.name, epoch=epoch + 1, loss=loss, seconds=seconds)
        if self.validation:
            scores = compute_class_scores(self.model, self.validation.images)
            is_correct = scores.argmax(axis=1) == self.validation.targets
            record["validation_accuracy"] = float(np.mean(is_correct))
        return record

    def _is_mirror_invariant(self) -> bool:
        """Return whether mirroring preserves the accuracy of a model not yet trained with flips."""
        self.recompute_norm_statistics()
        indices = self.sample_indices(4000)
        images, labels = self.train.take(indices).images, self.labels[indices]
        is_correct, is_correct_mirrored = (
            compute_class_scores(self.model, images, mirror).argmax(axis=1) == labels
            for mirror in (False, True)
        )
        added_errors = np.bincount(labels, is_correct * 1.0 - is_correct_mirrored)
        # A single class that depends on orientation rules out flips.
        return bool(
            added_errors.sum() < 0.1 * is_correct.sum()
            and np.all(added_errors <= np.bincount(labels) / 3 + 3)
        )

    def _save_checkpoint(self, optimizer: CombinedOptimizer) -> None:
        if self.checkpoint and distributed.get_rank() == 0:
            state = {
                "curve": self.curve,
                "flip": self.flip,
                "finished": self._phase_results,
                "model": self.model.state_dict(),
                "optimizers": optimizer.state_dict(),
            }
            with stage_output_file(self.checkpoint) as path, path.open("wb") as file:
                torch.save(state, file)

    @contextmanager
    def _translate_checkpoint_errors(self) -> Iterator[None]:
        """Raise `TrainingError` if the block cannot read or apply the checkpoint."""
        try:
            yield
        except _CHECKPOINT_ERRORS as error:
            raise TrainingError(
                f"{self.checkpoint}: the checkpoint is unreadable or from another version of hwrc; "
                "delete it to restart training"
            ) from error


@contextmanager
def _allow_tf32() -> Iterator[None]:
    """Enable TF32 products on CUDA. Its 11 bits hold a quantized model's 8-bit factors exactly."""
    matmul = torch.backends.cuda.matmul
    previous_precision, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        yield
    finally:
        matmul.fp32_precision = previous_precision


def _has_unfolded_norm(module: nn.Module) -> bool:
    if isinstance(module, QuantLinear):
        return module.gain is not None and not module.is_quantized
    return isinstance(module, nn.BatchNorm2d)


def _format_epoch(record: EpochRecord, phase: TrainingPhase) -> str:
    text = f"{phase.name} epoch {record['epoch']}/{phase.epochs}: loss {record['loss']:.4f}"
    if "validation_accuracy" in record:
        text += f", validation {record['validation_accuracy']:.2%}"
    return f"{text}, {record['seconds']:.1f} s"
