"""Selection of domain-invariant bands with kernel mean embeddings."""

import numpy as np

from geoshift.methods import Card, Family, Fidelity, Need
from geoshift.methods.blocks.arrays.band_search import BandSelector
from geoshift.methods.blocks.arrays.mmd_projection import build_mmd_factor
from geoshift.methods.blocks.estimators import Classical
from geoshift.methods.classical.invariant_bands import InvariantBands
from geoshift.tasks.core.arrays import Floats, Ints
from geoshift.tasks.networks.classifiers import compute_rbf_kernel


class KernelBandSelector(BandSelector):
    """Score band subsets with a Gaussian kernel.

    Relevance is the HSIC between the bands and the labels. Shift is the squared distance between a
    class's kernel means in the two domains, with nearest-neighbor pseudo-labels for the target.
    """

    max_samples = 300

    def _score_subsets(self, source: Floats, labels: Ints, target: Floats) -> tuple[Floats, Floats]:
        one_hot, source_count = np.eye(len(self.classes_)), len(labels)
        centered, scores = one_hot[labels] - one_hot[labels].mean(0), []
        for pooled in np.concatenate([source, target], axis=1):
            kernel = compute_rbf_kernel(pooled, pooled, 1 / (2 * pooled.shape[1]))
            pseudo_labels = labels[kernel[source_count:, :source_count].argmax(1)]
            mmd_factor = build_mmd_factor(labels, pseudo_labels, len(pseudo_labels))[:, 1:]
            hsic = (
                np.vdot(centered, kernel[:source_count, :source_count] @ centered) / source_count**2
            )
            scores.append((hsic, np.vdot(mmd_factor, kernel @ mmd_factor)))
        relevance, shift = np.array(scores).T
        return relevance, shift


class InvariantBandsKernel(Classical):
    """Select class-dependent bands whose kernel embeddings are invariant across domains."""

    card = Card(
        name="invariant-bands-kernel",
        paper="Persello and Bruzzone, 2016, IEEE TGRS, as in Tuia, Persello and Bruzzone, 2016",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The choice on the Pareto front is as in invariant-bands. The summaries do not "
        "specify the target's pseudo-labels, so here each is the label of the nearest source "
        "sample.",
    )
    estimator = KernelBandSelector

    class Options(InvariantBands.Options):
        pass
