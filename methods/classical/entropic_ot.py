"""Entropy-regularized optimal transport, solved by Sinkhorn's algorithm."""

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.metrics.pairwise import euclidean_distances

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import Aligner, DomainData
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats

MARGINAL_TOLERANCE = 1e-3  # on the mean relative error of the mass that a target sample receives


class EntropicTransport(Aligner):
    """Map each source sample to the barycenter of its target samples under the transport plan.

    Args:
        blur: The entropy weight, as a fraction of the mean squared distance within the domains.
        rounds: The maximum number of Sinkhorn iterations.
    """

    blur: float = 0.1
    rounds: int = 2000

    transforms_target = False
    max_samples = 2000

    def _fit(self, data: DomainData) -> None:
        if not self.blur > 0:
            raise ValueError(f"`blur` must be above 0, not {self.blur}.")
        self.target_, variance = data.target, data.source.var(0).sum() + data.target.var(0).sum()
        self.means_ = data.source.mean(0), data.target.mean(0)
        self.epsilon_ = self.blur * (variance or 1)
        logits, self.potential_ = self._compute_logits(data.source), np.zeros(len(data.target))
        target_mass, iteration = len(logits) / len(data.target), 0
        while iteration < self.rounds:
            # The scaling is absorbed into the potential before it can overflow.
            log_plan = logits + self.potential_
            log_plan -= logsumexp(log_plan, axis=1, keepdims=True)
            shift = log_plan.max(0)
            kernel, scaling = np.exp(log_plan - shift), np.ones(len(shift))
            for _ in range(50):
                iteration += 1
                column_sums = (1 / (kernel @ scaling)) @ kernel
                error = np.abs(column_sums * scaling / target_mass - 1).mean()
                scaling = target_mass / column_sums
                if error < MARGINAL_TOLERANCE or np.ptp(np.log(scaling)) > 200:
                    break
            self.potential_ += np.log(scaling) - shift
            if error < MARGINAL_TOLERANCE:
                return
        self._warn_not_converged(
            f"Sinkhorn did not converge in {self.rounds} rounds. Raise `blur` above {self.blur}."
        )

    def _compute_logits(self, X: Floats) -> Floats:
        # Under a squared Euclidean cost, centering each domain does not change the plan.
        source, target = X - self.means_[0], self.target_ - self.means_[1]
        return np.asarray(-euclidean_distances(source, target, squared=True) / self.epsilon_)

    def _map_source(self, X: Floats) -> Floats:
        return np.asarray(softmax(self._compute_logits(X) + self.potential_, axis=1) @ self.target_)


class EntropicOT(Classical):
    """Map the source onto the target by entropy-regularized optimal transport."""

    card = Card(
        name="entropic-ot",
        paper="Courty, Flamary, Tuia and Rakotomamonjy, 2017, IEEE TPAMI, as in POT",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.CHECKED,
        departures="There is no class regularizer. The entropy weight is a fraction of the "
        "domains' total variance, so it is independent of the features' units.",
    )
    estimator = EntropicTransport

    class Options(Method.Options):
        blur: float = option(EntropicTransport.blur, search=(0.01, 0.5), gt=0)
