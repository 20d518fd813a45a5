"""Transfer joint matching (TJM)."""

from typing import Literal

import numpy as np

from geoshift.methods import Card, Family, Fidelity, Method, Need, choice, option
from geoshift.methods.blocks.arrays.adapters import DomainData
from geoshift.methods.blocks.arrays.mmd_projection import (
    Kernel,
    MMDEigenproblem,
    MMDProjection,
    build_mmd_factor,
    normalize_mmd_factor,
)
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats


class TJMAligner(MMDProjection):
    """Minimize the MMD with an l2,1 penalty that suppresses irrelevant source samples.

    Args:
        rounds: The number of reweighting iterations for the l2,1 norm of the source coefficients.
    """

    dimensions: int = 20
    kernel: Kernel = "linear"
    rounds: int = 10

    def _solve_coefficients(self, problem: MMDEigenproblem, data: DomainData) -> Floats:
        if self.kernel == "primal":
            raise ValueError(
                "TJM weights samples, so `kernel` must be 'linear' or 'rbf', not 'primal'."
            )
        mmd_factor = normalize_mmd_factor(
            build_mmd_factor(np.zeros(len(data.source), int), None, len(data.target))
        )
        rows = self.kernel_map_.indices if self.kernel_map_ else np.arange(len(mmd_factor))
        ridges, scale = np.ones(len(rows)), self.kernel_map_.scale if self.kernel_map_ else 1
        for _ in range(max(self.rounds, 1)):
            coefficients = problem.solve(mmd_factor, self.ridge * ridges, self.dimensions)
            norms = np.sqrt(np.square(coefficients / scale).sum(1) + np.finfo(float).eps)
            ridges = np.where(rows < len(data.source), 1 / norms, 1)
        return coefficients


class TJM(Classical):
    """Transfer joint matching: match the domains' means and reweight the source samples."""

    card = Card(
        name="tjm",
        paper="Long et al., 2014, CVPR, as in the authors' code",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.CHECKED,
    )
    estimator = TJMAligner

    class Options(Method.Options):
        dimensions: int = option(TJMAligner.dimensions, search=(4, 100), ge=1)
        ridge: float = option(TJMAligner.ridge, search=(0.01, 100), gt=0)
        kernel: Literal["linear", "rbf"] = choice(TJMAligner.kernel, search=("linear", "rbf"))
        rounds: int = option(TJMAligner.rounds, search=(2, 10), ge=1)
