"""Collective operations under torchrun. In a single process, they do nothing."""

import atexit
import os

import torch
import torch.distributed as dist

from hwrc.training.environment import is_distributed_run, resolve_device


def join_process_group(device: torch.device) -> torch.device:
    """Join torchrun's process group, if any, and return this process's device of that type."""
    if not is_distributed_run():
        return device
    if device.type == "cuda":
        device = resolve_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)
    return device


def get_rank() -> int:
    """Return this process's index in the process group, or 0 without one."""
    return dist.get_rank() if dist.is_initialized() else 0


def get_world_size() -> int:
    """Return the number of processes in the process group, or 1 without one."""
    return dist.get_world_size() if dist.is_initialized() else 1


def sum_across_processes(tensor: torch.Tensor) -> torch.Tensor:
    """Replace `tensor` in place with its sum over all processes, and return it."""
    if get_world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


def broadcast_buffers(model: torch.nn.Module) -> None:
    """Copy the buffers of `model`, such as batch norm statistics, from rank 0 to all processes."""
    if get_world_size() > 1:
        for buffer in model.buffers():
            dist.broadcast(buffer, 0)
