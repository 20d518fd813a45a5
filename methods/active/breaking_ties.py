"""Active learning by the breaking-ties criterion."""

from geoshift.methods import Card, Family, Fidelity, Need
from geoshift.methods.blocks.arrays.queries import BreakingTiesLearner
from geoshift.methods.blocks.estimators import ActiveLearningMethod


class BreakingTies(ActiveLearningMethod):
    """Query the samples with the smallest margin between their two most probable classes."""

    card = Card(
        name="breaking-ties",
        paper="Luo et al., 2005, JMLR, as in Tuia, Persello and Bruzzone, 2016",
        family=Family.ACTIVE,
        needs={Need.VECTORS, Need.ORACLE, Need.CLASSIFIER},
        settings={"active"},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The sigmoid that converts an SVM's margins to probabilities has a fixed slope.",
    )
    estimator = BreakingTiesLearner
