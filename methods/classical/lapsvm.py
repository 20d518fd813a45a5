"""The Laplacian SVM (LapSVM)."""

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.arrays.adapters import Classifier, DomainData
from geoshift.methods.blocks.arrays.eigen import compute_matrix_power
from geoshift.methods.blocks.arrays.graphs import build_neighbor_graph, compute_laplacian_form
from geoshift.methods.blocks.arrays.kernel_maps import KernelMap
from geoshift.methods.blocks.estimators import Classical
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.networks.classifiers import SVM, select_classifier


class LapSVMClassifier(Classifier):
    """An SVM with a penalty on its variation along the neighbor graph of both domains.

    This equals a standard SVM with a deformed kernel. The cost C and the Gaussian kernel are tuned
    on the source.

    Args:
        smoothness: The ratio of the graph penalty to the kernel norm penalty.
        neighbours: The number of nearest neighbors in the graph.
    """

    smoothness: float = 10.0
    neighbours: int = 6

    max_samples = 3000

    def _fit(self, data: DomainData) -> None:
        source_svm, pooled = select_classifier("svm", data.source, data.labels), data.pooled
        self.kernel_map_ = KernelMap(pooled, 1.0)
        self.kernel_map_.gamma = source_svm.gamma
        whitening = self.kernel_map_.compute_whitening()
        graph = build_neighbor_graph(pooled, self.neighbours, heat=True)
        penalty = compute_laplacian_form(graph, self.kernel_map_(pooled) @ whitening, normed=True)
        self.axes_ = whitening @ compute_matrix_power(self.smoothness * penalty, -0.5, ridge=1)
        self.svm_ = SVM(source_svm.C).fit(self.kernel_map_(data.source) @ self.axes_, data.labels)

    def _compute_probabilities(self, X: Floats) -> Floats:
        return self.svm_.predict_proba(self.kernel_map_(X) @ self.axes_)


class LapSVM(Classical):
    """Laplacian SVM: regularize the decision function on the neighbor graph of both domains."""

    card = Card(
        name="lapsvm",
        paper="Gomez-Chova et al., 2008, as in Tuia, Persello and Bruzzone, 2016",
        family=Family.CLASSICAL,
        needs={Need.VECTORS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The graph is that of Melacci and Belkin's code. Multiclass prediction is "
        "one-versus-one.",
    )
    estimator = LapSVMClassifier

    class Options(Method.Options):
        smoothness: float = option(LapSVMClassifier.smoothness, search=(0.1, 1000))
        neighbours: int = option(LapSVMClassifier.neighbours, search=(3, 20), ge=1)
