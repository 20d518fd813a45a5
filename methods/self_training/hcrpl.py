"""Implements hard class rectification pseudo-labeling (HCRPL)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Guess, Losses, Method, Need, View, option
from geoshift.methods.blocks.pseudo_labels import (
    compute_class_thresholds,
    select_balanced,
    select_confident,
)
from geoshift.methods.blocks.sampling import count_source_classes, get_augmented_view
from geoshift.methods.blocks.staging import RoundBasedMethod, WarmStartMethod
from geoshift.methods.blocks.unit_sampling import normalize_columns
from geoshift.tasks.config.track import AugmentationConfig
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.kinds.outputs import Prediction


class HCRPL(RoundBasedMethod, WarmStartMethod):
    """Calibrate predictions to the source class proportions, ensemble them, and select by class."""

    card = Card(
        name="hcrpl",
        paper="Zhang et al., 2021, Knowledge-Based Systems 222, as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.ONE_CLASS},
        departures="The warm-up is a fifth of the budget, not a twentieth, and 9 rounds follow, "
        "not 19. Predictions are averaged once a round, with the momentum equivalent to the "
        "authors' 20 epochs. The prior is the source's class proportions, which their code takes "
        "as uniform. Each class's selected count is rounded up. On a frozen track the two views "
        "are identical.",
    )
    prior: Tensor  # [classes]: the source's class proportions
    ensemble: Tensor  # [target samples, classes]: the moving average of calibrated predictions
    target_classes: Tensor  # [target samples]: the selected class, or IGNORE

    class Options(Method.Options):
        warm_up: float = option(0.2, search=(0.05, 0.5), lt=1)
        rounds: int = option(9, search=(4, 19), ge=1)
        weight: float = option(1.0, search=(0.1, 2))
        momentum: float = option(0.36, search=(0, 0.9), le=1)
        temperature: float = option(0.5, search=(0.25, 1), gt=0)

    options: Options

    def prepare(self) -> None:
        self.register_buffer("prior", normalize_columns(count_source_classes(self).sum(0)))

    def refresh(self, round_: int) -> None:
        view_count = 2 if self.context.track.augment != AugmentationConfig() else 1
        views = [self._predict_augmented_target() for _ in range(view_count)]
        calibrated = calibrate_predictions(torch.stack(views), self.prior, self.options.temperature)
        ensemble = calibrated.lerp(self.ensemble, self.options.momentum) if round_ else calibrated
        thresholds = compute_class_thresholds(
            ensemble, 0.1 + 0.8 * round_ / max(self.rounds - 1, 1)
        )
        self.register_buffer("ensemble", ensemble)
        self.register_buffer("target_classes", select_balanced(ensemble, thresholds))

    def guess(self, view: View) -> Guess:
        return select_confident(Prediction(self.ensemble[view.index])).where(
            self.target_classes[view.index] != IGNORE
        )

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        guess, units = self.guess(batch.target), target.units
        cross_entropy = -(guess.prediction.values * units.logits.log_softmax(1)).sum(1)
        return {
            "task": self.kind.loss(source, batch.labels),
            "pseudo": self.options.weight
            * units._replace(valid=guess.selected_mask.float()).mean(cross_entropy),
        }

    def _predict_augmented_target(self) -> Tensor:
        views = (
            get_augmented_view(self, self.target, index)
            for index in self.target.get_chunk_indices()
        )
        return torch.cat([self.predict(view.images).values for view in views])


def calibrate_predictions(views: Tensor, prior: Tensor, temperature: float) -> Tensor:
    """Rescale the probabilities to match `prior`, average them over views, and sharpen them.

    Args:
        views: Probabilities, [views, samples, classes].
        prior: Class proportions, [classes].

    Returns:
        Probabilities, [samples, classes].
    """
    rescaled = F.normalize(views * prior / views.mean((0, 1)).clamp(min=1e-12), 1, 2)
    return (rescaled.mean(0).log() / temperature).softmax(1)
