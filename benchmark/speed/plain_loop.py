"""A conventional training loop: per-sample decoding, float32 and a standard optimizer.

It uses the track's model, batch size, augmentation and iteration count, and none of geoshift's
training code.
"""

import json
import math
import multiprocessing
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms


class ImageFileDataset(Dataset[tuple[Tensor, int]]):
    """Decodes and normalizes images from (path, label) pairs."""

    def __init__(self, samples: list[tuple[str, int]], augmentations: list[Any]) -> None:
        normalize = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        self.samples = samples
        self.transform = transforms.Compose([*augmentations, transforms.ToTensor(), normalize])

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        file, label = self.samples[index]
        return self.transform(Image.open(file).convert("RGB")), label


def cycle_batches(
    images: ImageFileDataset, batch_size: int, worker_count: int
) -> Iterator[list[Tensor]]:
    loader = DataLoader(images, batch_size, shuffle=True, num_workers=worker_count, drop_last=True)
    while True:
        yield from loader


def compute_alignment_loss(method: str, features: Tensor, logits: Tensor) -> Tensor:
    """Compute the standard loss term of `method`, to reproduce its computational cost.

    Args:
        features: Source features followed by target features.
        logits: Logits of the target samples.
    """
    (source, target), probabilities = features.chunk(2), logits.softmax(1)
    if method == "dan":
        distances = (features[:, None] - features).square().sum(2)
        kernel = torch.stack(
            [-distances / (distances.detach().mean() * 2**exponent) for exponent in range(-2, 3)]
        )
        signs = torch.cat([torch.ones_like(source[:, 0]), -torch.ones_like(target[:, 0])])
        return signs @ kernel.exp().sum(0) @ signs / len(source) ** 2
    if method == "deep-coral":
        return (source.T.cov() - target.T.cov()).square().mean()
    if method == "mcc":
        return 1 - F.normalize(probabilities.T @ probabilities, 1).diagonal().mean()
    if method == "bnm":
        return -torch.svd(probabilities).S.sum() / len(probabilities)
    confidence, classes = probabilities.max(1)
    return (F.cross_entropy(logits, classes, reduction="none") * (confidence > 0.9)).mean()


def train_and_evaluate(config: dict[str, Any]) -> float:
    """Train `config["method"]`, and return its target accuracy in percent."""
    track, device = config["track"], "cuda" if torch.cuda.is_available() else "cpu"
    size, batch_size, width, optimizer_config = (
        track[key] for key in ("size", "batch", "bottleneck", "optimizer")
    )
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    augmentations = [
        transforms.RandomResizedCrop(size, (track["augment"]["min_area"], 1), (1, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.RandomVerticalFlip(),
        transforms.RandomApply([transforms.RandomRotation((90, 90))]),
    ]
    method, worker_count = config["method"], config["workers"]
    source_batches, target_batches = (
        cycle_batches(ImageFileDataset(config[domain], augmentations), batch_size, worker_count)
        for domain in ("source", "target")
    )

    backbone: Any = timm.create_model(track["backbone"], track["pretrained"], num_classes=0)
    neck = nn.Sequential(nn.Linear(backbone.num_features, width), nn.BatchNorm1d(width), nn.ReLU())
    head = nn.Linear(width, config["classes"])
    discriminator = nn.Sequential(
        nn.Linear(width, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1)
    )
    model = nn.ModuleList([backbone, neck, head, discriminator]).to(device)
    parameter_groups = [
        {
            "params": backbone.parameters(),
            "lr": optimizer_config["lr"] * optimizer_config["encoder_lr_factor"],
        },
        {"params": model[1:].parameters(), "lr": optimizer_config["lr"]},
    ]
    optimizer = torch.optim.SGD(
        parameter_groups, momentum=0.9, weight_decay=optimizer_config["weight_decay"], nesterov=True
    )
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, track["iterations"])
    domain_labels = (torch.arange(2 * batch_size, device=device) < batch_size).float()

    for iteration in range(track["iterations"]):
        images, labels = next(source_batches)
        if method not in ("source-only", "adabn"):
            images = torch.cat([images, next(target_batches)[0]])
        features = neck(backbone(images.to(device)))
        loss = F.cross_entropy(head(features[:batch_size]), labels.to(device))
        if method == "dann":
            reversal_weight = 2 / (1 + math.exp(-10 * iteration / track["iterations"])) - 1
            reversed_features = (
                1 + reversal_weight
            ) * features.detach() - reversal_weight * features
            loss = loss + F.binary_cross_entropy_with_logits(
                discriminator(reversed_features).flatten(), domain_labels
            )
        elif len(features) > batch_size:
            loss = loss + compute_alignment_loss(method, features, head(features[batch_size:]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()

    with torch.no_grad():
        for _ in range(len(config["target"]) // batch_size if method == "adabn" else 0):
            neck(backbone(next(target_batches)[0].to(device)))
    model.eval()
    evaluation_set = ImageFileDataset(config["evaluation"], [transforms.Resize((size, size))])
    correct_count = 0
    with torch.no_grad():
        for images, labels in DataLoader(evaluation_set, batch_size, num_workers=worker_count):
            correct_count += int(
                (head(neck(backbone(images.to(device)))).argmax(1).cpu() == labels).sum()
            )
    return 100 * correct_count / len(evaluation_set)


if __name__ == "__main__":
    # Without fork, the workers of each epoch would import torch again.
    multiprocessing.set_start_method("fork")
    print(train_and_evaluate(json.loads(Path(sys.argv[1]).read_text())))
