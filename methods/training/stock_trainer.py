"""Read the budget, data, precision and ranks of the user's Trainer."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import isfinite
from typing import TYPE_CHECKING

import torch
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

from geoshift.methods.training.datamodule import DomainDataModule, EpochLoader
from geoshift.tasks import ranks
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.networks.precision import use_network_dtype

if TYPE_CHECKING:
    from geoshift.methods.base import Method

NETWORK_DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


@contextmanager
def use_trainer_settings(method: "Method") -> Iterator[None]:
    """Run a block with the precision and the ranks of the trainer of `method`, if it has one."""
    trainer = method._trainer
    precision = trainer.precision if trainer else "32-true"
    if precision not in NETWORK_DTYPES:
        raise GeoshiftError(
            f"Losses need float32 weights, so `precision` must be {', '.join(NETWORK_DTYPES)}, "
            f"not {precision}."
        )
    rank, world_size = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
    with (
        use_network_dtype(method.device, NETWORK_DTYPES[precision]),
        ranks.use_process_group(rank, world_size),
    ):
        yield


def start_training(method: "Method") -> None:
    """Bind `method` to the data and the budget of its trainer."""
    trainer = method.trainer
    assert method.controller
    if not isinstance(trainer.strategy, SingleDeviceStrategy | DDPStrategy):
        raise GeoshiftError(
            f'A method trains on one device or with strategy="ddp", not with '
            f"{type(trainer.strategy).__name__}."
        )
    source = trainer.fit_loop._data_source
    if not isinstance(data := source.instance, DomainDataModule):
        data = DomainDataModule.from_loaders(source.dataloader() if source.is_defined() else None)
        source.instance = EpochLoader(data, trainer)
    if not isfinite(budget := trainer.estimated_stepping_batches) or budget < 1:
        raise GeoshiftError(
            f"Stages and ramps are fractions of the budget, which is {budget}. Set `max_steps` or "
            "`max_epochs`."
        )
    # If the same trainer is called again, it continues.
    state = method.state_dict() if trainer.global_step and method.controller.data else None
    with use_trainer_settings(method):
        method.controller.start_training(trainer, data, int(budget))
    if state:
        method.load_state_dict(state)
