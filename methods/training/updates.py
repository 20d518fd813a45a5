"""Run the phases of a training step within Lightning's automatic optimization."""

from typing import TYPE_CHECKING

import torch
from lightning import Trainer
from torch import Tensor

import geoshift.methods.training.distributed as distributed
from geoshift.methods.batch import Batch
from geoshift.methods.stage import Losses
from geoshift.methods.training.optimization import set_learning_rate
from geoshift.tasks import ranks

if TYPE_CHECKING:
    from geoshift.methods.base import Method


class PhaseRunner:
    """Updates one stage. It steps all phases but the last, whose loss Lightning steps as usual.

    An iteration has `trainer.accumulate_grad_batches` batches. Each phase sums its gradients over
    them, and takes its optimizer step on the last.

    Attributes:
        batch_count: The batches of the current iteration that have been started.
        terms: The detached losses of the last batch, by name, averaged over the ranks.
    """

    def __init__(self, stage: "Method", trainer: Trainer) -> None:
        self.stage, self.trainer, self.batch_count = stage, trainer, 0
        self.parameters = [
            [p for module in phase.modules for p in module.parameters() if p.requires_grad]
            for phase in stage.phases()
        ]
        self.terms: Losses = {}
        self._earlier_terms: list[Losses] = []  # of the iteration's other batches
        self._gradient_sums: dict[int, list[Tensor | None]] = {}  # by phase
        self._phase_index, self._phase_terms = 0, Losses()
        self._rank_fraction, self._is_last_batch = 1.0, True

    def run_phases(self, batch: Batch, is_last_batch: bool) -> Tensor:
        """Run the earlier phases on `batch`, and return the loss of the last one.

        Args:
            is_last_batch: Whether `batch` completes the iteration.
        """
        trainer, [optimizer] = self.trainer, self.trainer.optimizers
        set_learning_rate(optimizer, self.stage.progress)
        self._earlier_terms = [*self._earlier_terms, self.terms] if self.batch_count else []
        self.batch_count, self.terms = self.batch_count + 1, {}
        self._rank_fraction, self._is_last_batch = batch.rank_fraction, is_last_batch
        phases = self.stage.phases()
        for index, phase in zip(range(len(self.parameters)), phases, strict=True):
            with distributed.split_batch(batch.rank_fraction):
                losses = phase.losses(batch)
            self._phase_index = index
            self._phase_terms = {name: loss.detach() for name, loss in losses.items()}
            self.terms |= self._phase_terms
            loss = torch.stack(list(losses.values())).sum()
            if index + 1 < len(phases):
                trainer.strategy.backward(loss / trainer.accumulate_grad_batches, optimizer)
                if is_last_batch:
                    trainer.strategy.optimizer_step(optimizer, loss.detach)
                    self._clear_gradients()
        return loss

    def run_backward(self, loss: Tensor) -> None:
        """Add the gradients of `loss` to those of the current phase's parameters only."""
        index, fraction = self._phase_index, self._rank_fraction
        parameters, weight = self.parameters[index], distributed.get_loss_weight(fraction)
        for parameter, gradient in zip(
            parameters, self._gradient_sums.pop(index, ()), strict=False
        ):
            parameter.grad = gradient
        torch.autograd.backward(loss if weight == 1 else weight * loss, inputs=parameters)
        if ranks.process_group.world_size > 1:
            synchronized, losses = parameters if self._is_last_batch else [], self._phase_terms
            means = distributed.average_gradients(synchronized, list(losses.values()), fraction)
            self.terms |= zip(losses, means, strict=True)
        if not self._is_last_batch:
            self._gradient_sums[index] = [parameter.grad for parameter in parameters]
            self._clear_gradients()

    def finish_iteration(self) -> None:
        """Run the stage's `after_step`, once the last phase has been stepped."""
        self._clear_gradients()
        with torch.no_grad(), distributed.split_batch(self._rank_fraction):
            self.stage.after_step()
        self.stage.iteration += 1
        self.batch_count = 0

    def average_terms(self) -> Losses:
        """Return each loss term of the last iteration, as the mean over its batches."""
        if not self._earlier_terms:
            return self.terms
        batches = [*self._earlier_terms, self.terms]
        return {
            name: torch.stack([terms[name] for terms in batches if name in terms]).mean()
            for name in self.terms
        }

    def _clear_gradients(self) -> None:
        """Delete the current phase's gradients, so that the optimizer skips them in the next."""
        for parameter in self.parameters[self._phase_index]:
            parameter.grad = None
