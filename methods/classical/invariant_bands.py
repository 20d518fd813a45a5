"""Selection of domain-invariant bands under Gaussian class models."""

import numpy as np

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.band_search import BandSelector
from geoshift.methods.blocks.arrays.gaussians import compute_jeffries_matusita, fit_gaussians
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats, Ints

RIDGE, EM_ROUNDS = 1e-4, 5


class GaussianBandSelector(BandSelector):
    """Score band subsets by Jeffries-Matusita distances between class Gaussians.

    Relevance is the distance between the source's classes. Shift is the distance between a class
    in the source and the same class in the target, where EM estimates it.
    """

    def _score_subsets(self, source: Floats, labels: Ints, target: Floats) -> tuple[Floats, Floats]:
        source_model = target_model = fit_gaussians(
            source, np.eye(len(self.classes_))[labels], RIDGE
        )
        priors, means, covariances = source_model
        first, second = np.triu_indices(len(self.classes_), 1)
        separations = compute_jeffries_matusita(
            means[:, first], covariances[:, first], means[:, second], covariances[:, second]
        )
        for _ in range(EM_ROUNDS):
            target_model = fit_gaussians(target, target_model.compute_posteriors(target), RIDGE)
        distances = compute_jeffries_matusita(
            means, covariances, target_model.means, target_model.covariances
        )
        shifts = priors * target_model.priors * distances
        return separations @ (priors[first] * priors[second]), shifts.sum(-1) / 2


class InvariantBands(Classical):
    """Select bands in which Gaussian classes are separable and invariant across domains."""

    card = Card(
        name="invariant-bands",
        paper="Bruzzone and Persello, 2009, IEEE TGRS, as in Tuia, Persello and Bruzzone, 2016",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The paper leaves the choice on the Pareto front to its user. Here it is the "
        "best weighted sum of the two terms, each scaled to the front's range. EM runs for five "
        "iterations.",
    )
    estimator = GaussianBandSelector

    class Options(Method.Options):
        bands: int = option(BandSelector.bands, search=(3, 15), ge=1, le=100)
        invariance: float = option(BandSelector.invariance, search=(0, 1), le=1)
