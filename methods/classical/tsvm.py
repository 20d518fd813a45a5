"""The progressive transductive SVM (TSVM)."""

from math import ceil

import numpy as np

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.semilabelled import BinarySVM, SemilabeledSVMClassifier
from geoshift.methods.blocks.estimators import Classical


class TSVMClassifier(SemilabeledSVMClassifier):
    """Pseudo-label equally many target samples on both sides of the margin in each round.

    Args:
        rounds: The number of rounds. The cost of a target sample grows quadratically over them.
        pace: The maximum number of samples added per round and side, as a fraction of the target.
        trust: The final cost of a target sample, as a fraction of `cost`.
    """

    rounds: int = 10
    pace: float = 0.03
    trust: float = 0.5

    def _adapt_svm(self, svm: BinarySVM) -> None:
        max_count = ceil(self.pace * (~svm.is_source).sum())
        for round_number in range(1, self.rounds + 1):
            positives, negatives = svm.find_candidates(1), svm.find_candidates(-1)
            svm.reset_flipped_labels()
            count = min(len(positives), len(negatives), max_count)
            svm.signs[positives[:count]], svm.signs[negatives[:count]] = 1, -1
            initial_weight = 0.1 / self.rounds
            target_weight = (
                initial_weight + (self.trust - initial_weight) * (round_number / self.rounds) ** 2
            )
            svm.fit(np.where(svm.is_source, 1, target_weight))


class TSVM(Classical):
    """Progressive transductive SVM: move the boundary to low-density regions of the target."""

    card = Card(
        name="tsvm",
        paper="Bruzzone, Chi and Marconcini, 2006, as in Tuia, Persello and Bruzzone, 2016",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="A fixed fraction of the target limits each round, instead of an adaptive "
        "threshold. The default kernel width was set on synthetic data.",
    )
    estimator = TSVMClassifier

    class Options(Method.Options):
        cost: float = option(TSVMClassifier.cost, search=(10, 1000), gt=0)
        width: float = option(TSVMClassifier.width, search=(0.05, 2), gt=0)
        rounds: int = option(TSVMClassifier.rounds, search=(3, 20))
        pace: float = option(TSVMClassifier.pace, search=(0.005, 0.1), le=1)
        trust: float = option(TSVMClassifier.trust, search=(0.05, 1), gt=0)
