"""Distill a method that was fitted on vectors into a small multilayer perceptron.

This gives every method the same file format and the same inference speed on a large scene.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.benchmark.mapping.models.robust_scaling import compute_location_scale

MIN_HIDDEN_WIDTH, DISTILLATION_STEPS, BATCH_SIZE = 64, 2500, 512


class Student(nn.Module):
    """A multilayer perceptron on standardized vectors. `sizes` lists the layer widths."""

    mean: Tensor  # robust location and scale of the target that it was adapted to
    std: Tensor

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.register_buffer("mean", torch.zeros(sizes[0]))
        self.register_buffer("std", torch.ones(sizes[0]))

    @staticmethod
    def build_for_state(state: Mapping[str, Tensor]) -> "Student":
        """Build an untrained student whose layer sizes match the state dict `state`."""
        output_sizes = [len(state[f"layers.{index}.bias"]) for index in range(len(state) // 2 - 1)]
        return Student([len(state["mean"]), *output_sizes])

    def forward(self, vectors: Tensor) -> Tensor:
        return self.compute_logits((vectors - self.mean) / self.std)

    def compute_logits(self, z_values: Tensor) -> Tensor:
        """Map standardized vectors [samples, features] to logits [samples, classes].

        Samples are kept on the contiguous axis, which is faster for narrow layers.
        """
        hidden = z_values.T
        for index, layer in enumerate(self.layers):
            assert isinstance(layer, nn.Linear)
            hidden = torch.addmm(
                layer.bias[:, None], layer.weight, hidden.relu_() if index else hidden
            )
        return hidden.T


def compute_robust_moments(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Return the robust location and scale of each column of `vectors` [samples, features]."""
    location, scale = compute_location_scale(vectors.numpy())
    return torch.from_numpy(location).float(), torch.from_numpy(scale).float()


def distill_student(vectors: Tensor, soft_labels: Tensor, target_count: int, seed: int) -> Student:
    """Train a student to reproduce `soft_labels`.

    Args:
        vectors: Inputs of shape [samples, features].
        soft_labels: Class probabilities of shape [samples, classes].
        target_count: Number of leading `vectors` that are real target samples. They determine the
            student's standardization.
    """
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        width = max(
            MIN_HIDDEN_WIDTH, 2 * soft_labels.shape[1], min(vectors.shape[1], 4 * MIN_HIDDEN_WIDTH)
        )
        student = Student([vectors.shape[1], width, width, soft_labels.shape[1]])
        student.mean, student.std = compute_robust_moments(vectors[:target_count])
        # Whiten the inputs: adjacent bands are highly correlated, and the classes are separated by
        # their differences.
        z_values = (vectors - student.mean) / student.std
        eigenvalues, eigenvectors = torch.linalg.eigh(
            (z_values.T @ z_values / len(z_values)).double()
        )
        whitening = (
            eigenvectors * (eigenvalues.clamp(min=0) + 0.002 * eigenvalues[-1] + 1e-9).rsqrt()
        ).float()
        z_values = z_values @ whitening

        optimizer = torch.optim.AdamW(student.parameters(), weight_decay=0.01, fused=True)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, 0.02, DISTILLATION_STEPS, pct_start=0.1
        )
        for indices in torch.randint(len(z_values), (DISTILLATION_STEPS, BATCH_SIZE)):
            F.cross_entropy(
                student.compute_logits(z_values[indices]), soft_labels[indices]
            ).backward()
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
    input_weight = student.requires_grad_(False).get_parameter("layers.0.weight")
    input_weight.copy_(input_weight @ whitening.T)
    return student
