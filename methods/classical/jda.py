"""Joint distribution adaptation (JDA)."""

import numpy as np
from sklearn.preprocessing import normalize

from geoshift.methods import Card, Family, Fidelity, Method, Need, choice, option
from geoshift.methods.blocks.arrays.adapters import DomainData
from geoshift.methods.blocks.arrays.distances import predict_nearest_labels
from geoshift.methods.blocks.arrays.mmd_projection import (
    Kernel,
    MMDEigenproblem,
    MMDProjection,
    build_mmd_factor,
    normalize_mmd_factor,
)
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats, Ints


class JDAAligner(MMDProjection):
    """Minimize the MMD between the domains, and between their classes.

    Each round uses the nearest-neighbor pseudo-labels of the previous round.

    Args:
        rounds: The maximum number of rounds. The fit stops once the pseudo-labels are unchanged.
    """

    dimensions: int = 100
    kernel: Kernel = "linear"
    rounds: int = 10

    supervised = True
    max_samples = 3000

    def _solve_coefficients(self, problem: MMDEigenproblem, data: DomainData) -> Floats:
        pseudo_labels: Ints | None = None
        for _ in range(max(self.rounds, 1)):
            mmd_factor = normalize_mmd_factor(
                build_mmd_factor(data.labels, pseudo_labels, len(data.target))
            )
            coefficients = problem.solve(mmd_factor, self.ridge, self.dimensions)
            projected = normalize(problem.features @ problem.compute_axes(coefficients))
            source, target = np.split(projected, [len(data.source)])
            previous = pseudo_labels
            pseudo_labels = predict_nearest_labels(source, data.labels, target)
            if previous is not None and np.array_equal(previous, pseudo_labels):
                break
        return coefficients

    def _map_target(self, X: Floats) -> Floats:
        return np.asarray(normalize(super()._map_target(X)))


class JDA(Classical):
    """Joint distribution adaptation: match the means of the domains and of each class."""

    card = Card(
        name="jda",
        paper="Long et al., 2013, ICCV, as in the authors' code",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.CHECKED,
    )
    estimator = JDAAligner

    class Options(Method.Options):
        dimensions: int = option(JDAAligner.dimensions, search=(4, 200), ge=1)
        ridge: float = option(JDAAligner.ridge, search=(0.01, 100), gt=0)
        kernel: Kernel = choice(JDAAligner.kernel, search=("primal", "linear"))
        rounds: int = option(JDAAligner.rounds, search=(2, 10), ge=1)
