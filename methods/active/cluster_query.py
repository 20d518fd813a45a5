"""Cluster-based active learning, for the discovery of new classes."""

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.queries import ClusterLearner
from geoshift.methods.blocks.estimators import ActiveLearningMethod


class ClusterQuery(ActiveLearningMethod):
    """Query large clusters with few labels to discover new classes, then break ties."""

    card = Card(
        name="cluster-query",
        paper="Tuia, Pasolli and Emery, 2011, as in Tuia, Persello and Bruzzone, 2016",
        family=Family.ACTIVE,
        needs={Need.VECTORS, Need.ORACLE, Need.CLASSIFIER},
        settings={"active"},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The summaries do not specify the query rule. Here the next query is the "
        "sample nearest to the centroid of the k-means cluster with the highest ratio of samples "
        "to labels.",
    )
    estimator = ClusterLearner

    class Options(Method.Options):
        clusters: int = option(ClusterLearner.clusters, search=(10, 100), ge=1, le=2000)
        exploring: float = option(ClusterLearner.exploring, search=(0.1, 1), le=1)
