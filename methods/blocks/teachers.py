"""Teacher networks, whose weights are an exponential moving average (EMA) of a student's."""

from copy import deepcopy
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from geoshift.methods import Method
from geoshift.tasks.kinds.base import Network
from geoshift.tasks.kinds.outputs import Output


class Teacher(nn.Module):
    """An EMA teacher that follows its method's mode, and so has separate BatchNorm statistics."""

    def __init__(self, student: Network) -> None:
        super().__init__()
        self.network = deepcopy(student).requires_grad_(False)

    def forward(self, images: Tensor) -> Output:
        output: Output = self.network(images)
        return output

    def update_average(self, student: Network, horizon: float) -> None:
        """Move the weights towards `student`, to average over about `horizon` steps."""
        teacher_tensors = self.get_averaged_tensors(self.network)
        student_tensors = self.get_averaged_tensors(student)
        torch._foreach_lerp_(teacher_tensors, student_tensors, 1 / max(horizon, 1))

    def get_averaged_tensors(self, network: Network) -> list[Tensor]:
        return list(network.parameters())


class EvalModeTeacher(Teacher):
    """A teacher that stays in evaluation mode and also averages the student's BatchNorm statistics.

    It can therefore run on a single domain, whatever mixture the student trains on.
    """

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def get_averaged_tensors(self, network: Network) -> list[Tensor]:
        return [*network.parameters(), *(b for b in network.buffers() if b.is_floating_point())]


class TargetStatisticsTeacher(Teacher):
    """A teacher without dropout, whose BatchNorm layers use and track each batch's statistics."""

    def train(self, mode: bool = True) -> Self:
        super().train(mode)  # a frozen encoder stays in evaluation mode
        for layer in self.modules():
            layer.training &= isinstance(layer, _BatchNorm)
        return self


class TeacherStudentMethod(Method):
    """A method with an EMA teacher. `options.horizon` is its window as a fraction of the budget."""

    teacher: Teacher

    def build(self, network: Network) -> None:
        is_separate = self.context.track.batch_norm == "separate" and self.traits.uses_target
        self.teacher = (TargetStatisticsTeacher if is_separate else EvalModeTeacher)(network)

    def get_inference_network(self) -> Network:
        return self.teacher.network

    def get_horizon_steps(self) -> float:
        """Return the number of steps that the teacher averages over."""
        return float(self.options.horizon * self.context.budget)

    def after_step(self) -> None:
        # The first steps use the cumulative mean, which discards the random initial weights.
        horizon = min(self.get_horizon_steps(), self.iteration + 1)
        self.teacher.update_average(self.network, horizon)
