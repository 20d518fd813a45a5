"""RoadDA: inter-domain adaptation, followed by adversarial self-training within the target."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Guess, Losses, Need, View, option
from geoshift.methods.adversarial.advent import ADVENT
from geoshift.methods.blocks.pseudo_labels import PseudoLabelStore, select_confident
from geoshift.methods.blocks.sampling import count_source_classes, get_augmented_view
from geoshift.methods.blocks.staging import RoundBasedMethod, WarmStartMethod
from geoshift.tasks.core.arrays import Ints


class RoadDA(RoundBasedMethod, WarmStartMethod, ADVENT):
    """Run ADVENT, then adapt from the target's pseudo-labeled easy images to its hard ones."""

    card = Card(
        name="roadda",
        paper="Zhang et al., 2022, IEEE TGRS 60, as in the authors' code",
        family=Family.HYBRID,
        needs={Need.PIXELS, Need.PROBABILITIES},
        departures="Images are ranked by their confidence in roads, as in the code; Xu et al. "
        "(2022) describe a ranking by entropy. Here a road is any class but the source's most "
        "frequent. Each round continues from the previous one, with its discriminators. The "
        "paper's fusion module, which the code lacks, is omitted.",
    )
    warm_up_method = ADVENT
    ranking: Tensor  # indices of the target's images, by decreasing confidence

    class Options(ADVENT.Options):
        warm_up: float = option(0.5, search=(0.3, 0.8), lt=1)
        rounds: int = option(3, search=(1, 5), ge=1)
        easy: float = option(0.7, search=(0.3, 0.9), gt=0, lt=1)  # a fraction of the target

    options: Options

    def prepare(self) -> None:
        self.background_class = int(count_source_classes(self).sum(0).argmax())
        self.pseudo_labels = PseudoLabelStore()

    def refresh(self, round_: int) -> None:
        confidences = []

        def iterate_guesses() -> Iterator[Guess]:
            for images in self.target.iterate_chunks():
                guess = select_confident(self.predict(images))
                confidences.append(compute_object_confidence(guess, self.background_class))
                yield guess

        self.pseudo_labels.store_labels(self.kind, iterate_guesses())
        self.register_buffer(
            "ranking", torch.cat(confidences).argsort(descending=True, stable=True)
        )
        vars(self).pop("easy_hard_indices", None)  # invalidate the cached property

    @cached_property
    def easy_hard_indices(self) -> tuple[Ints, Ints]:
        """The indices of the easy and of the hard target images, on the CPU. Neither is empty."""
        ranking = self.ranking.cpu().numpy()
        easy_count = max(int(self.options.easy * len(ranking)), 1)
        return ranking[:easy_count], ranking[min(easy_count, len(ranking) - 1) :]

    def guess(self, view: View) -> Guess:
        is_easy = torch.isin(view.index, self.ranking[: len(self.easy_hard_indices[0])])
        return select_confident(self.predict(view.images)).where(is_easy[:, None, None])

    def losses(self, batch: Batch) -> Losses:
        easy, hard = (
            get_augmented_view(
                self, self.target, indices[torch.randint(len(indices), [len(batch.labels)]).numpy()]
            )
            for indices in self.easy_hard_indices
        )
        return super().losses(Batch(easy, self.pseudo_labels.get_labels(self.kind, easy), hard))


def compute_object_confidence(guess: Guess, background_class: int) -> Tensor:
    """Return each image's mean confidence over its predicted object pixels, or 0 if it has none."""
    object_mask = (guess.selected_mask & (guess.classes != background_class)).flatten(1)
    return (guess.confidence.flatten(1) * object_mask).sum(1) / object_mask.sum(1).clamp(min=1)
