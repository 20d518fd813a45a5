"""The random-sampling baseline for active learning."""

from geoshift.methods import Card, Family, Need
from geoshift.methods.blocks.arrays.queries import ActiveLearner
from geoshift.methods.blocks.estimators import ActiveLearningMethod


class RandomQuery(ActiveLearningMethod):
    """Query the labels of random target samples, and add them to the training set."""

    card = Card(
        name="random-query",
        paper="none",
        family=Family.ACTIVE,
        needs={Need.VECTORS, Need.ORACLE, Need.CLASSIFIER},
        settings={"active"},
    )
    estimator = ActiveLearner
