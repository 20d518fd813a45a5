"""Trains the methods in `sys.argv[2:]` with a stock two-process Trainer, which runs this twice."""

import sys
from pathlib import Path

import torch
from torch_datasets import create_data, create_method, create_trainer, get_tensors


def train_method(name, batch_size, **trainer_options):
    """Return the method, its Trainer and its test scores, after 4 steps."""
    method, data = create_method(name), create_data(source_count=2, batch_size=batch_size)
    (trainer := create_trainer(max_steps=4, **trainer_options)).fit(method, data)
    return method, trainer, trainer.test(method, data, verbose=False)[0]


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    for name in sys.argv[2:]:
        method, trainer, scores = train_method(name, 4, devices=2, strategy="ddp")
        trainer.save_checkpoint(directory / f"{name}.ckpt")
        torch.save((get_tensors(method), scores), directory / f"{name}-{trainer.global_rank}.pt")
