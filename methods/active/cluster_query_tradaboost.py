"""Cluster-based queries combined with TrAdaBoost."""

from geoshift.methods import Card, Family, Fidelity, Need
from geoshift.methods.active.cluster_query import ClusterQuery


class ClusterQueryTrAdaBoost(ClusterQuery):
    """Query by cluster, and reweight the samples with TrAdaBoost."""

    card = Card(
        name="cluster-query-tradaboost",
        paper="As for cluster-query and tradaboost",
        family=Family.ACTIVE,
        needs={Need.VECTORS, Need.ORACLE, Need.CLASSIFIER, Need.WEIGHTS},
        settings={"active"},
        fidelity=Fidelity.FROM_SUMMARY,
    )
    tradaboost = True
