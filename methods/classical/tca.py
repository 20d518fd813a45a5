"""Transfer component analysis (TCA)."""

import numpy as np

from geoshift.methods import Card, Family, Fidelity, Method, Need, choice, option
from geoshift.methods.blocks.arrays.adapters import DomainData
from geoshift.methods.blocks.arrays.mmd_projection import (
    Kernel,
    MMDEigenproblem,
    MMDProjection,
    build_mmd_factor,
)
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats


class TCAAligner(MMDProjection):
    """Project on components with high variance and a small distance between the domain means."""

    normalizes_inputs = False

    def _solve_coefficients(self, problem: MMDEigenproblem, data: DomainData) -> Floats:
        mmd_factor = build_mmd_factor(np.zeros(len(data.source), int), None, len(data.target))
        return problem.solve(mmd_factor, self.ridge, self.dimensions)


class TCA(Classical):
    """Transfer component analysis: preserve variance and minimize the MMD between domains."""

    card = Card(
        name="tca",
        paper="Pan, Tsang, Kwok and Yang, 2011, IEEE TNN",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.CHECKED,
        departures="Components have unit norm, as in the code of JDA and TJM, and are not "
        "whitened.",
    )
    estimator = TCAAligner

    class Options(Method.Options):
        dimensions: int = option(TCAAligner.dimensions, search=(4, 100), ge=1)
        ridge: float = option(TCAAligner.ridge, search=(0.01, 10), gt=0)
        kernel: Kernel = choice(TCAAligner.kernel, search=("linear", "rbf"))
        width: float = option(TCAAligner.width, search=(0.1, 10), gt=0)
