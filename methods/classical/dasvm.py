"""The domain adaptation SVM (DASVM)."""

from math import ceil

import numpy as np

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.semilabelled import BinarySVM, SemilabeledSVMClassifier
from geoshift.methods.blocks.estimators import Classical

MIN_COST_FRACTION = 0.01  # the lowest sample weight, as a fraction of `cost`
CONVERGENCE_FRACTION = 0.03  # of the target, which may remain in the margin or change its label
MAX_ROUNDS = 200


class DASVMClassifier(SemilabeledSVMClassifier):
    """Replace source samples with target samples from the margin, until no source is left.

    Args:
        pace: The maximum number of samples added per round and side of the margin, as a fraction
            of the larger domain.
        ramp: The number of rounds over which the cost of a source sample decays, and the cost of a
            target sample that keeps its label grows.
        trust: The final cost of such a target sample, as a fraction of `cost`.
    """

    pace: float = 0.03
    ramp: int = 10
    trust: float = 0.5

    def _adapt_svm(self, svm: BinarySVM) -> None:
        is_source, signs, ramp = svm.is_source, svm.signs, max(self.ramp, 2)
        max_count = max(ceil(self.pace * max(is_source.sum(), (~is_source).sum())), 1)
        tolerance = ceil(CONVERGENCE_FRACTION * (~is_source).sum())
        label_ages = np.zeros(len(signs))
        for round_number in range(1, MAX_ROUNDS + 1):
            candidates = {sign: svm.find_candidates(sign) for sign in (1, -1)}
            margin_is_sparse = sum(map(len, candidates.values())) <= tolerance
            previous_signs = signs.copy()
            flipped, remaining_count = svm.reset_flipped_labels(), 0
            for sign, rows in candidates.items():
                signs[rows[:max_count]] = sign
                if not (signs == sign).any():
                    signs[previous_signs == sign] = sign
                source_rows = svm.sort_by_margin(is_source & (signs == sign), sign)
                # A side with no target sample keeps the source sample with the smallest margin.
                removable = source_rows if (signs[~is_source] == sign).any() else source_rows[:-1]
                removed = removable[: max_count if margin_is_sparse else len(rows[:max_count])]
                signs[removed] = 0
                remaining_count += len(removable) - len(removed)
            label_ages = np.where(signs == 0, 0, label_ages + 1).clip(max=ramp)
            target_weights = (
                MIN_COST_FRACTION
                + (self.trust - MIN_COST_FRACTION) * ((label_ages - 1) / (ramp - 1)) ** 2
            )
            source_weight = max(
                1 + (MIN_COST_FRACTION - 1) * (round_number / ramp) ** 2, MIN_COST_FRACTION
            )
            svm.fit(np.where(is_source, source_weight, target_weights))
            if margin_is_sparse and len(flipped) <= tolerance and not remaining_count:
                return
        self._warn_not_converged(f"the SVM of a class did not converge in {MAX_ROUNDS} rounds.")


class DASVM(Classical):
    """Domain adaptation SVM: gradually replace source samples with pseudo-labeled targets."""

    card = Card(
        name="dasvm",
        paper="Bruzzone and Marconcini, 2010, IEEE TPAMI, as in Tuia, Persello and Bruzzone, 2016",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="Source samples are removed at the maximum rate once under 3% of the target is "
        "inside the margin. A side of the margin that has no pseudo-labeled target sample keeps "
        "one source sample. The default kernel width was set on synthetic data.",
    )
    estimator = DASVMClassifier

    class Options(Method.Options):
        cost: float = option(DASVMClassifier.cost, search=(10, 1000), gt=0)
        width: float = option(DASVMClassifier.width, search=(0.05, 2), gt=0)
        pace: float = option(DASVMClassifier.pace, search=(0.01, 0.1), gt=0, le=1)
        ramp: int = option(DASVMClassifier.ramp, search=(3, 50), ge=2)
        trust: float = option(DASVMClassifier.trust, search=(0.05, 1), gt=0)
