"""Predict batches, and log losses and metrics, under a Trainer."""

from typing import TYPE_CHECKING, Any

import torch
from lightning import LightningModule
from torch import Tensor, nn

from geoshift.methods.stage import Losses
from geoshift.methods.training.controller import StageController
from geoshift.tasks.kinds.outputs import Prediction

if TYPE_CHECKING:
    from geoshift.methods.base import Method


def predict_batch(predictor: "Method", images: Tensor, stage: "Method") -> Prediction:
    """Predict `images` with `stage`, or with `predictor` if it is a prepared copy."""
    if images.ndim == 4:
        images = images.contiguous(memory_format=torch.channels_last)
    if predictor is stage:
        return predictor.predict(images)
    # A copy may take gradient steps as it predicts, which inference mode would forbid.
    with torch.inference_mode(False), torch.no_grad():
        return predictor.to(images.device).predict(images.clone())


def log_losses(method: "Method", terms: Losses) -> None:
    """Log each loss term as `train_NAME`, and their sum as `train_loss`."""
    values = {f"train_{name}": loss for name, loss in terms.items()}
    values["train_loss"] = torch.stack(list(terms.values())).sum()
    for name, value in values.items():
        LightningModule.log(method, name, value, prog_bar=name == "train_loss")


def log_metrics(
    method: "Method", controller: StageController, prefix: str, batch: Any, loader_index: int
) -> None:
    """Predict the labeled `batch`, and add it to the metrics of one loop and data loader."""
    torch_format, key = controller.torch_format, f"{prefix}{loader_index}"
    images, labels = torch_format.split_batch(batch)
    predictions = method(images)
    if key not in controller.metrics:
        with torch.inference_mode(False):
            metrics = nn.ModuleDict(torch_format.build_metrics(predictions))
            controller.metrics[key] = metrics.to(method.device)
    arguments = torch_format.get_metric_inputs(predictions, labels, images)
    metric: Any
    for name, metric in controller.metrics[key].named_children():
        with torch.autocast(method.device.type, enabled=False):
            metric.update(*arguments)
        attribute = f"controller.metrics.{key}.{name}"
        method.log(f"{prefix}_{name}", metric, metric_attribute=attribute, batch_size=len(images))
