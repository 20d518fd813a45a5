"""Breaking-ties queries combined with TrAdaBoost."""

from geoshift.methods import Card, Family, Fidelity, Need
from geoshift.methods.active.breaking_ties import BreakingTies


class BreakingTiesTrAdaBoost(BreakingTies):
    """Query by breaking ties, and reweight the samples with TrAdaBoost."""

    card = Card(
        name="breaking-ties-tradaboost",
        paper="Dai et al., 2007, and Matasci, Tuia and Kanevski, 2012, as in Tuia, Persello and "
        "Bruzzone, 2016",
        family=Family.ACTIVE,
        needs={Need.VECTORS, Need.ORACLE, Need.CLASSIFIER, Need.WEIGHTS},
        settings={"active"},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The weights are updated once after each query, and only the last classifier "
        "predicts, without an ensemble vote.",
    )
    tradaboost = True
