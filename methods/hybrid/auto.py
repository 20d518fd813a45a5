"""The method `auto`, which selects and weights adaptations of a classifier without labels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from geoshift.methods import Card, Family, Method, Need, Network, Stage
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.blocks.arrays.distances import apply_in_chunks, find_nearest_indices
from geoshift.methods.blocks.arrays.graphs import compute_centroids
from geoshift.methods.blocks.auto.candidate_views import MAX_UNREDUCED_FEATURES, CandidateViews
from geoshift.methods.blocks.auto.cluster_classifier import ClusterClassifier
from geoshift.methods.blocks.auto.committee import Committee
from geoshift.methods.blocks.auto.rescalings import compute_mean_and_std
from geoshift.methods.blocks.auto.unstable_bands import find_unstable_bands
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.core.ordering import select_first_rows
from geoshift.tasks.kinds.outputs import Prediction

MIN_ROWS = 30  # per domain, to estimate its statistics
MAX_POOL_VALUES, MAX_POOL_ROWS = 4_000_000, 5000  # limits on what is read from each pool
SCENE_CLUSTER_COUNT = 12  # clusters that replace the classes of an unlabeled scene
MAX_CLUSTER_WEIGHT = 0.7  # the cluster classifier's weight at a confidence of 1
MIN_ADAPTATION_WEIGHT = 0.1  # below this weight, the method falls back to source-only


class Auto(Method):
    """Weight rescalings, band selection and clustering by label-free evidence, or do not adapt."""

    card = Card(
        name="auto",
        paper="none",
        family=Family.HYBRID,
        needs={Need.VECTORS},
        shallow=True,
        tuned_on={
            "coffee",
            "indian-pines",
            "indian-pines-resensed",
            "lcz-hong-kong",
            "scenes-multi-small",
            "scenes-small",
        },
    )

    @classmethod
    def stages(cls, options: Method.Options) -> list[Stage]:
        return [Stage(SourceOnly), Stage(cls, options, share=0)]

    @torch.no_grad()
    def build(self, network: Network) -> None:
        self.reasons: list[str] = []
        self.diagnostics: dict[str, float] = {}
        self.dropped_bands: list[int] = []
        self.ensemble: list[tuple[float, Committee | ClusterClassifier]] = []
        network.eval()
        self._build_ensemble()
        if not self.ensemble:
            self.reasons.append("The source's classifier is used unchanged.")

    def predict(self, images: Tensor) -> Prediction:
        if not self.ensemble:
            return super().predict(images)
        probabilities = apply_in_chunks(
            lambda X: np.sum([weight * classifier(X) for weight, classifier in self.ensemble], 0),
            self._compute_z_scores(images),
        )
        values = images.new_zeros(len(images), self.kind.class_count)
        values[:, self.source_classes.tolist()] = images.new_tensor(probabilities)
        return Prediction(values)

    def report(self) -> dict[str, Any]:
        decision = {
            "adapted": bool(self.ensemble),
            "dropped": self.dropped_bands,
            "reasons": self.reasons,
        }
        return {
            "auto": decision | {name: round(value, 4) for name, value in self.diagnostics.items()}
        }

    def _build_ensemble(self) -> None:
        """Fill `ensemble` with weighted classifiers, or leave it empty to fall back."""
        if (row_count := min(len(self.target), len(self.source.scene))) < MIN_ROWS:
            self.reasons.append(f"{row_count} samples are too few to measure a shift.")
            return
        source, labels, scene, target = self._load_samples()
        if len(self.source_classes) < 2 or not source.std(0).any() or not scene.any():
            self.reasons.append("The source has no classes that its features could separate.")
            return
        scene_is_labeled = self.source.scene is self.source
        groups = labels if scene_is_labeled else _cluster_scene(scene)
        views = CandidateViews(scene, groups, target, np.arange(source.shape[1]))
        self.diagnostics["mismatch"] = views.mismatch_before.squared_mmd
        if not views.mismatch_before.is_significant:
            self.reasons.append(
                "The target looks like the source, apart from its class proportions "
                f"(mismatch {views.mismatch_before.squared_mmd:.3f})."
            )
            return
        self.reasons.append(
            "The target differs from the source by more than its class proportions "
            f"(mismatch {views.mismatch_before.squared_mmd:.3f})."
        )
        views = self._drop_unstable_bands(views, scene, groups, target)
        committee = Committee(views, source, labels, self._predict_with_head)
        rescaled_weight, cluster_weight = 1 - float(committee.weights[0]), 0.0
        # A whole scene may be mostly outside the classes, and then its clusters are not classes.
        if scene_is_labeled and not self.dropped_bands:
            classifier = ClusterClassifier(views, source, labels, committee)
            if cluster_weight := MAX_CLUSTER_WEIGHT * classifier.confidence:
                self.ensemble.append((cluster_weight, classifier))
                self.diagnostics |= {"purity": classifier.purity, "agreement": classifier.agreement}
                self.diagnostics["reunited"] = classifier.consistency_gain
        if not self.dropped_bands and max(rescaled_weight, cluster_weight) < MIN_ADAPTATION_WEIGHT:
            self.ensemble.clear()
            self.reasons.append("The evidence that adapting would help is too weak.")
            return
        self.ensemble.append((1 - cluster_weight, committee))
        self._record_weights(committee, rescaled_weight * (1 - cluster_weight), cluster_weight)

    def _load_samples(self) -> tuple[Floats, Ints, Floats, Floats]:
        """Return samples of the source, their labels, and samples of its scene and the target.

        All samples are z-scored with the scene's statistics. Labels index `source_classes`.
        """
        labels = self.source.get_labels().numpy()
        self.source_classes, labels = np.unique(labels, return_inverse=True)
        max_rows = min(MAX_POOL_VALUES // self.source.load_samples(1).shape[1], MAX_POOL_ROWS)
        rows = select_first_rows(labels, max(max_rows, 4 * len(self.source_classes)))
        source = self.source.select_subset(rows).load_samples()
        scene = (
            source if self.source.scene is self.source else self.source.scene.load_samples(max_rows)
        )
        self.mean, self.std = compute_mean_and_std(scene.cpu().double().numpy())
        target = self.target.load_samples(max_rows)
        return (
            self._compute_z_scores(source),
            labels[rows],
            self._compute_z_scores(scene),
            self._compute_z_scores(target),
        )

    def _compute_z_scores(self, vectors: Tensor) -> Floats:
        z_scores = (vectors.cpu().double().numpy() - self.mean) / self.std
        return np.asarray(np.nan_to_num(z_scores).clip(-1e6, 1e6))

    def _predict_with_head(self, z_scores: Floats) -> Floats:
        """Return the probabilities of the track's classifier, normalized over `source_classes`."""
        vectors = torch.from_numpy(z_scores * self.std + self.mean).float().to(self.source.device)
        values = np.asarray(super().predict(vectors).values.cpu(), np.float64)
        probabilities = values[:, self.source_classes] + 1e-12
        return np.asarray(probabilities / probabilities.sum(1, keepdims=True))

    def _drop_unstable_bands(
        self, views: CandidateViews, scene: Floats, groups: Ints, target: Floats
    ) -> CandidateViews:
        """Return views without the unstable bands, if per-band rescaling leaves a mismatch.

        That condition is needed because a change of class proportions also changes correlations.
        """
        per_band_mismatches = views.mismatches_after[:2]
        if len(views.bands) > MAX_UNREDUCED_FEATURES or not all(
            mismatch.is_significant for mismatch in per_band_mismatches
        ):
            return views
        if not len(unstable := find_unstable_bands(scene, target)):
            return views
        self.dropped_bands = unstable.tolist()
        self.reasons.append(
            f"{len(unstable)} of {len(views.bands)} features are dropped, because their "
            "correlations with the others differ in the target."
        )
        return CandidateViews(scene, groups, target, np.delete(views.bands, unstable))

    def _record_weights(
        self, committee: Committee, rescaled_weight: float, cluster_weight: float
    ) -> None:
        """Add the ensemble's weights and their evidence to `diagnostics` and `reasons`."""
        before, after = committee.disagreement
        self.diagnostics |= {
            "mismatch_after": committee.mismatch_after,
            "discord": before,
            "discord_after": after,
            "rescaled_weight": rescaled_weight,
            "cluster_weight": cluster_weight,
        }
        self.reasons.append(
            f"Matching the target's statistics to the source's has {rescaled_weight:.0%} of the "
            f"vote. It leaves a mismatch of {committee.mismatch_after:.3f}, and changes the "
            f"disagreement of three classifiers from {before:.2f} to {after:.2f}."
        )
        if cluster_weight:
            self.reasons.append(
                f"The target's clusters have {cluster_weight:.0%} of the vote. Clusters recover "
                f"the source's classes with a purity of {self.diagnostics['purity']:.0%}, repeated "
                f"clusterings of the target agree on {self.diagnostics['agreement']:.0%} of "
                f"labels, and {self.diagnostics['reunited']:.0%} more of its neighbors get the "
                "same class."
            )


def _cluster_scene(scene: Floats) -> Ints:
    """Return the k-means cluster of each row, numbered without gaps."""
    return np.unique(
        find_nearest_indices(scene, compute_centroids(scene, SCENE_CLUSTER_COUNT)),
        return_inverse=True,
    )[1]
