"""Seed random number generators from a key, so that no generator state has to be saved."""

from contextlib import AbstractContextManager

import numpy as np
import torch

from geoshift.tasks.core.hashing import derive_seed


def create_rng(*key: object) -> np.random.Generator:
    """Return a generator whose seed depends only on `key`, such as `(seed, "order", epoch)`."""
    return np.random.default_rng(derive_seed(*key))


def seed_torch(device: torch.device, *key: object) -> None:
    """Seed torch's CPU generator from `key`, and the CUDA generator too if `device` is a GPU."""
    # `torch.manual_seed` queues work for every device type, which is too slow for each step.
    seed = derive_seed(*key)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def preserve_torch_rng() -> AbstractContextManager[None]:
    """Return a context that restores the generators that `seed_torch` sets, when it exits."""
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    context: AbstractContextManager[None] = torch.random.fork_rng(devices)
    return context
