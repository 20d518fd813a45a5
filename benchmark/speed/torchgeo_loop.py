"""Train the track's segmentation network with torchgeo's datasets, datamodule and task."""

import multiprocessing
import sys
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from torch import Tensor, nn
from torchgeo.datamodules import GeoDataModule
from torchgeo.datasets import RasterDataset
from torchgeo.tasks import SemanticSegmentation

from geoshift.tasks.config.loader import load_task
from geoshift.tasks.config.task import Task
from geoshift.tasks.kinds.segmentation import Segmentation
from geoshift.tasks.networks.encoders import ChannelStatistics
from geoshift.tasks.networks.small_maps import SmallMapConv2d

WORKER_COUNT = 2


class MaskDataset(RasterDataset):
    is_image = False


def _shift_labels_to_zero(sample: dict[str, Any]) -> dict[str, Any]:
    return sample | {"mask": (sample["mask"] - 1).clamp(min=0)}


class LogitsModel(nn.Module):
    """The track's network with standard `nn.Conv2d` layers, returning per-pixel logits."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        [track], ones = task.tracks.values(), torch.ones(len(task.band_names))
        kind = Segmentation(len(task.classes))
        self.network = kind.build_network(
            track, task.band_names, lambda: ChannelStatistics(ones / 2, ones / 4)
        )
        for layer in self.modules():
            if isinstance(layer, SmallMapConv2d):
                layer.__class__ = nn.Conv2d  # type: ignore[assignment]

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(images).upsample_logits().logits.movedim(-1, 1)
        return logits


def train_with_torchgeo(task: Task) -> None:
    [track], directory = task.tracks.values(), Path(next(iter(task.domains.values())).path)

    def build_dataset(**_: Any) -> Any:
        images, masks = (
            sorted(map(str, directory.glob(f"{subdirectory}/train*")))
            for subdirectory in ("images", "masks")
        )
        return RasterDataset(images) & MaskDataset(masks, transforms=_shift_labels_to_zero)

    length = track.iterations * track.batch
    factory: Any = build_dataset
    datamodule = GeoDataModule(factory, track.batch, track.build_grid().size, length, WORKER_COUNT)
    module: Any = SemanticSegmentation("fcn", num_classes=len(task.classes))
    module.model = LogitsModel(task)
    module.configure_optimizers = lambda: torch.optim.AdamW(module.parameters())  # no validation
    Trainer(max_epochs=1, devices=1, barebones=True, limit_val_batches=0).fit(module, datamodule)


if __name__ == "__main__":
    # Without fork, the data loader workers would import torch again.
    multiprocessing.set_start_method("fork")
    train_with_torchgeo(load_task(sys.argv[1]))
