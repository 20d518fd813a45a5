"""Small torch datasets of each kind, and methods and Trainers that are quick on them."""

import logging

import torch
from lightning import Trainer
from torch.utils.data import Dataset, TensorDataset

import geoshift
from geoshift.methods import Need
from geoshift.methods.card import ESTIMATOR_FAMILIES
from geoshift.methods.registry import load_method

SIDE = 32
CLASS_COUNTS = {"classification": 3, "segmentation": 3, "change": 2, "detection": 2, "dehazing": 0}
_DENSE_KEYS = {"width": 4, "stride": 8}
NETWORK_KEYS = {
    "classification": {"bottleneck": 8},
    **dict.fromkeys(("segmentation", "change", "dehazing"), _DENSE_KEYS),
    "detection": {
        **_DENSE_KEYS,
        "bottleneck": 8,
        "detector": {"anchors": [[8], [16]], "proposals": 8, "samples": 8},
    },
}


class SyntheticDataset(Dataset):
    """Images with one bright square, whose band is its class. Samples have torchgeo's keys."""

    def __init__(self, kind="classification", size=8, gain=1.0, seed=0, side=SIDE):
        self.kind, self.size, self.gain, self.seed, self.side = kind, size, gain, seed, side

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        if index >= self.size:
            raise IndexError(index)
        generator = torch.Generator().manual_seed(1000 * self.seed + index)
        background = 0.4 * torch.rand(3, self.side, self.side, generator=generator)
        label, half = index % (3 if self.kind == "classification" else 2), self.side // 2
        top, left = torch.randint(half, (2,), generator=generator).tolist()
        image, mask = background.clone(), torch.zeros(self.side, self.side, dtype=torch.long)
        mask[top : top + half, left : left + half] = 1
        image[label] += 0.6 * mask
        box = torch.tensor([[left, top, left + half, top + half]]).float()
        return {
            "classification": {"image": self.gain * image, "label": torch.tensor(label)},
            "segmentation": {"image": self.gain * image, "mask": mask * (label + 1)},
            "change": {"image": self.gain * torch.stack([background, image]), "mask": mask},
            "detection": {"image": self.gain * image, "bbox_xyxy": box, "label": [label + 1]},
            "dehazing": {"image": 0.3 + 0.6 * self.gain * image, "target": image},
        }[self.kind]


def to_tensor_dataset(dataset):
    samples = list(dataset)
    return TensorDataset(*(torch.stack([s[key] for s in samples]) for key in ("image", "label")))


def is_trainable(name):
    """Return whether the method `name` trains a network by gradients, without a translator."""
    method = load_method(name)
    is_estimator = method.card.family in ESTIMATOR_FAMILIES or Need.VECTORS in method.card.needs
    has_steps = any(stage.share for stage in method.stages(method.Options()))
    return has_steps and not is_estimator and Need.TRANSLATOR not in method.card.needs


def create_method(method, kind="classification", options=None, **overrides):
    """Return `method`, a name or a class, on a tiny network with a fixed seed."""
    card = (load_method(method) if isinstance(method, str) else method).card
    arguments = {"backbone": "test_resnet", "pretrained": False, "size": SIDE, "seed": 0}
    if Need.PATHS in card.needs:
        arguments |= {"backbone": "spectral-spatial", "width": 2, "bands": 3}
    arguments |= {"kind": kind, "num_classes": CLASS_COUNTS[kind], **NETWORK_KEYS[kind]}
    arguments["optimizer"] = {"name": "sgd", "lr": 0.02}
    return geoshift.create_method(method, options, **arguments | overrides)


def create_data(kind="classification", source_count=1, **overrides):
    """Return a DataModule with 8 source samples, and a darker target of 8 that is also its test."""
    sources = [SyntheticDataset(kind, 8 // source_count, seed=seed) for seed in range(source_count)]
    target = SyntheticDataset(kind, gain=0.7, seed=9)
    arguments = {"source": sources, "target": target, "labeled_target": target, "test": target}
    return geoshift.DomainDataModule(**arguments | {"batch_size": 4} | overrides)


def create_trainer(**overrides):
    """Return a stock Trainer that prints and writes nothing unless `overrides` say so."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    options = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False}
    options |= {"enable_progress_bar": False, "enable_model_summary": False}
    return Trainer(**options | overrides)


def get_tensors(module):
    """Return the tensors of the state dict of `module`, without its stage controller's entry."""
    state = module.state_dict()
    return {name: value.clone() for name, value in state.items() if isinstance(value, torch.Tensor)}
