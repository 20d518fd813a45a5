"""The structured solvers must match the papers' dense formulas and other libraries."""

from itertools import combinations

import numpy as np
import pytest
import scipy.linalg
from scipy.optimize import minimize
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn import cross_decomposition, decomposition
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from geoshift.methods.blocks.arrays.band_search import NSGA2Search
from geoshift.methods.blocks.arrays.eigen import (
    compute_scatter,
    compute_top_eigenpairs,
    sketch_scatter_factor,
)
from geoshift.methods.blocks.arrays.gaussians import compute_jeffries_matusita
from geoshift.methods.blocks.arrays.graphs import build_neighbor_graph
from geoshift.methods.blocks.arrays.queries import update_tradaboost_weights
from geoshift.methods.blocks.arrays.semilabelled import BinarySVM
from geoshift.methods.registry import load_method
from geoshift.tasks.networks.classifiers import SVM

sample_normal = np.random.RandomState(0).randn
SOURCE, TARGET = sample_normal(40, 6), sample_normal(30, 6) @ sample_normal(6, 6) + 1
LABELS, POOLED = np.arange(40) % 3, np.vstack([SOURCE, TARGET])
# The papers' centering matrix H, and the vector E for which the MMD matrix is E E'.
H, E = np.eye(70) - 1 / 70, np.repeat([1 / 40, -1 / 30], [40, 30])
CLASS_OFFSETS = 4 * np.eye(6)[LABELS]
pytestmark = pytest.mark.filterwarnings("ignore:.*one class")


def make_estimator(name, **options):
    return load_method(name).estimator(**options)


def transform_domains(name, source=SOURCE, target=TARGET, fit_params=None, **options):
    estimator = make_estimator(name, **options).fit(source, LABELS, target, **fit_params or {})
    return np.vstack([estimator.transform_source(source), estimator.transform(target)])


def assert_same_distances(actual, expected, tolerance=1e-6):
    """Compare pairwise distances, which do not depend on the axes' signs or on the origin."""
    distances = cdist(expected, expected)
    np.testing.assert_allclose(cdist(actual, actual), distances, atol=tolerance * distances.max())


def compute_reference_kernel(X):
    return rbf_kernel(X, gamma=1 / cdist(X, X, "sqeuclidean").mean())


def solve_dense_eigenproblem(objective, penalty, count):
    return scipy.linalg.eigh(objective, penalty)[1][:, : -count - 1 : -1]


def build_class_mmd_matrix(pseudo_labels):
    columns = [
        np.r_[
            (c == LABELS) / (c == LABELS).sum(),
            -1.0 * (pseudo_labels == c) / max((pseudo_labels == c).sum(), 1),
        ]
        for c in range(3)
    ]
    return 3 * np.outer(E, E) + sum(np.outer(e, e) for e in columns)


@pytest.mark.parametrize(
    ("kernel", "K"),
    [("rbf", compute_reference_kernel(POOLED)), ("linear", POOLED @ POOLED.T), ("primal", POOLED)],
)
def test_tca_matches_the_dense_solution(kernel, K):
    W = solve_dense_eigenproblem(
        K.T @ H @ K, K.T @ np.outer(E, E) @ K + 0.1 * np.eye(K.shape[1]), 3
    )
    assert_same_distances(
        transform_domains("tca", kernel=kernel, dimensions=3, ridge=0.1), K @ normalize(W, axis=0)
    )


def test_nystrom_sketch_and_lanczos_approximate_the_exact_solution():
    source, target = np.random.default_rng(0).normal(size=(2, 400, 3)) * [3, 2, 1]
    exact, approximate = (
        make_estimator("tca", dimensions=3, landmarks=count).fit_transform(source, None, target + 1)
        for count in (800, 400)
    )
    assert_same_distances(approximate, exact, 0.1)
    matrix = compute_reference_kernel(source)
    factor = sketch_scatter_factor(matrix, 80)
    np.testing.assert_allclose(factor @ factor.T, compute_scatter(matrix), atol=1e-3)
    np.testing.assert_allclose(
        compute_top_eigenpairs(matrix, 3)[0], np.linalg.eigvalsh(matrix)[:-4:-1]
    )


def test_jda_matches_the_dense_solution():
    K, M = normalize(POOLED) @ normalize(POOLED).T, np.outer(E, E)
    for _ in range(3):
        W = solve_dense_eigenproblem(K @ H @ K, K @ M @ K / np.linalg.norm(M) + np.eye(70), 3)
        Z = normalize(K @ normalize(W, axis=0))
        M = build_class_mmd_matrix(LABELS[cdist(Z[40:], Z[:40]).argmin(1)])
    assert_same_distances(transform_domains("jda", dimensions=3, rounds=3), Z)


def test_tjm_matches_the_dense_solution():
    K, G = normalize(POOLED) @ normalize(POOLED).T, np.ones(70)
    for _ in range(3):
        W = normalize(
            solve_dense_eigenproblem(K @ H @ K, K @ np.outer(E, E) @ K / (E @ E) + np.diag(G), 3),
            axis=0,
        )
        G[:40] = 1 / np.linalg.norm(W[:40], axis=1)
    assert_same_distances(transform_domains("tjm", dimensions=3, rounds=3), K @ W)


def test_sstca_matches_the_dense_solution():
    K, label_kernel = (
        compute_reference_kernel(POOLED),
        scipy.linalg.block_diag(LABELS[:, None] == LABELS, np.zeros((30, 30))),
    )
    graph = laplacian(build_neighbor_graph(POOLED, 5, heat=True).toarray())
    objective = K @ H @ (label_kernel + np.eye(70)) / 2 @ H @ K
    W = solve_dense_eigenproblem(
        objective, K @ (np.outer(E, E) + 1e4 * graph / 70**2) @ K + np.eye(70), 3
    )
    assert_same_distances(
        transform_domains("sstca", dimensions=3, locality=1e4), K @ normalize(W, axis=0)
    )


def test_jgsa_matches_the_dense_solution():
    source, target, identity = normalize(SOURCE), normalize(TARGET), np.eye(6)
    X, means = (
        scipy.linalg.block_diag(source, target),
        np.array([source[c == LABELS].mean(0) for c in LABELS]),
    )
    within, between = (d.T @ d for d in (source - means, means - source.mean(0)))
    M = build_class_mmd_matrix(LABELS[cdist(target, source).argmin(1)]) / np.linalg.norm(
        3 * np.outer(E, E)
    )
    penalty = X.T @ M @ X + np.block(
        [[identity + 0.1 * within, -identity], [-identity, 2 * identity]]
    )
    W = solve_dense_eigenproblem(
        scipy.linalg.block_diag(0.1 * between, 29 * np.cov(target.T)), penalty, 3
    )
    assert_same_distances(transform_domains("jgsa", dimensions=3, rounds=1), X @ W)


def test_gfk_is_the_integral_along_the_geodesic():
    source_axes, target_axes = (decomposition.PCA(2).fit(X).components_.T for X in (SOURCE, TARGET))
    # The shortest rotation from the source subspace to the target subspace, in 200 steps.
    log_rotation = (
        scipy.linalg.logm(
            (2 * target_axes @ target_axes.T - np.eye(6))
            @ (2 * source_axes @ source_axes.T - np.eye(6))
        )
        / 2
    )
    subspaces = [
        scipy.linalg.expm(t * log_rotation.real) @ source_axes for t in (np.arange(200) + 0.5) / 200
    ]
    centered = np.vstack([SOURCE - SOURCE.mean(0), TARGET - TARGET.mean(0)])
    assert_same_distances(
        transform_domains("gfk", dimensions=2), centered @ np.hstack(subspaces) / 200**0.5, 1e-4
    )


def test_pca_and_kernel_pca_match_scikit_learn():
    assert_same_distances(
        transform_domains("pca", dimensions=3), decomposition.PCA(3).fit_transform(POOLED)
    )
    expected = decomposition.KernelPCA(3, kernel="precomputed").fit_transform(
        compute_reference_kernel(POOLED)
    )
    assert_same_distances(transform_domains("kpca", dimensions=3), expected)


def test_outputs_match_pot_and_skada():
    """The expected values are from POT 0.9.7 and skada 0.6, on the same inputs."""
    assert transform_domains("linear-ot", ridge=0)[0, :3] == pytest.approx(
        [0.965937, 0.312754, 1.584595], abs=1e-4
    )
    transported = (
        make_estimator("entropic-ot").fit(SOURCE, None, TARGET).transform_source(SOURCE[:1] + 0.1)
    )
    assert transported[0, :3] == pytest.approx([0.798228, 0.216359, 1.688353], abs=0.01)
    Z = transform_domains("sa", dimensions=3)
    assert Z[0] @ Z[40:43].T == pytest.approx([1.348627, 5.569709, 4.285230], abs=1e-5)


def test_cca_and_kernel_cca_match_reference_correlations():
    estimator = make_estimator("cca", ridge=0, dimensions=2).fit(
        SOURCE, None, TARGET, twins=(SOURCE[:30], TARGET)
    )
    source_scores, target_scores = cross_decomposition.CCA(
        2, tol=1e-12, max_iter=5000
    ).fit_transform(SOURCE[:30], TARGET)
    assert estimator.correlations_ == pytest.approx(
        np.diag(np.corrcoef(source_scores.T, target_scores.T)[:2, 2:]), abs=1e-4
    )
    assert np.mean(
        estimator.transform_source(SOURCE[:30]) * estimator.transform(TARGET), 0
    ) == pytest.approx(estimator.correlations_)

    centering = np.eye(30) - 1 / 30
    centered = [centering @ compute_reference_kernel(X) @ centering for X in (SOURCE[:30], TARGET)]
    smoothers = [K @ np.linalg.inv(K + 0.1 * np.trace(K) / 30 * np.eye(30)) for K in centered]
    expected = np.sort(np.linalg.eigvals(smoothers[0] @ smoothers[1]).real)[:-3:-1] ** 0.5
    estimator = make_estimator("kcca", dimensions=2).fit(
        SOURCE, None, TARGET, twins=(SOURCE[:30], TARGET)
    )
    assert estimator.correlations_ == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["ssma", "kema"])
def test_manifold_alignment_matches_the_dense_solution(name):
    source, shots, unlabeled = (
        SOURCE + CLASS_OFFSETS,
        TARGET[:9, :4] + CLASS_OFFSETS[:9, :4],
        TARGET[9:, :4],
    )
    target, labels = np.vstack([shots, unlabeled]), np.r_[LABELS, LABELS[:9], np.full(21, -1)]
    features = [X if name == "ssma" else compute_reference_kernel(X) for X in (source, target)]
    Z, labeled_pairs = (
        scipy.linalg.block_diag(*(X - X.mean(0) for X in features)),
        np.outer(labels >= 0, labels >= 0),
    )
    neighbors = scipy.linalg.block_diag(
        *(build_neighbor_graph(X, 9).toarray() for X in (source, target))
    )
    graphs = (
        neighbors,
        labeled_pairs & (labels == labels[:, None]),
        labeled_pairs & (labels != labels[:, None]),
    )
    neighbors, same_class, different_class = (Z.T @ laplacian(W / W.sum()) @ Z for W in graphs)
    penalty = (neighbors + same_class) / 2
    expected = Z @ solve_dense_eigenproblem(
        different_class,
        penalty + 0.001 * np.trace(penalty) / len(penalty) * np.eye(len(penalty)),
        3,
    )
    estimator = make_estimator(name).fit(source, LABELS, unlabeled, shots=(shots, LABELS[:9]))
    # Each domain's axes are rescaled and sign-flipped separately, so compare correlations.
    for actual, reference in (
        (estimator.transform_source(source), expected[:40]),
        (estimator.transform(target), expected[40:]),
    ):
        assert np.abs(np.diag(np.corrcoef(actual.T, reference.T)[:3, 3:])) == pytest.approx(
            1, abs=1e-6
        )


@pytest.mark.parametrize("name", ["ma", "graph-matching"])
def test_translated_copy_is_matched_with_its_original(name):
    options = {
        "ma": {"clusters": 40, "bridges": 1e6},
        "graph-matching": {"nodes": 40, "structure": 100},
    }
    source, target = np.split(
        transform_domains(
            name, SOURCE + CLASS_OFFSETS, SOURCE + CLASS_OFFSETS + 5, **options[name]
        ),
        2,
    )
    np.testing.assert_allclose(source, target, atol=1e-2 * np.abs(source).max())


def test_kmm_solves_its_quadratic_program():
    K = compute_reference_kernel(POOLED)

    def compute_objective(w):
        return w @ K[:40, :40] @ w / 2 - 40 * w @ K[:40, 40:].mean(1)

    exact = minimize(
        compute_objective, np.ones(40), method="SLSQP", bounds=[(0, 5)] * 40, tol=1e-12
    )
    assert compute_objective(
        make_estimator("kmm", bound=5).fit(SOURCE, None, TARGET).weights(SOURCE)
    ) == pytest.approx(exact.fun, rel=1e-5)


def test_em_matches_scikit_learn_mixture_initialized_from_the_source():
    source, target = (
        (SOURCE + CLASS_OFFSETS)[:, :3],
        (sample_normal(120, 6) + np.tile(CLASS_OFFSETS, (3, 1)))[:, :3] + 1,
    )
    class_samples = [source[c == LABELS] for c in range(3)]
    mixture = GaussianMixture(
        3,
        tol=1e-6,
        weights_init=np.bincount(LABELS) / 40,
        means_init=[rows.mean(0) for rows in class_samples],
        precisions_init=[np.linalg.inv(np.cov(rows.T, ddof=0)) for rows in class_samples],
    )
    estimator = make_estimator("em-gaussian", ridge=0).fit(source, LABELS, target)
    np.testing.assert_allclose(
        estimator.predict_proba(target), mixture.fit(target).predict_proba(target), atol=0.02
    )


def test_cascade_applies_bayes_rule_to_both_dates_and_estimates_transitions():
    rng = np.random.default_rng(0)
    source_labels = np.arange(900) % 3
    target_labels = np.where((source_labels == 0) & (np.arange(900) < 450), 1, source_labels)
    source, target = (
        5 * np.eye(3)[y] + rng.normal(size=(900, 3)) for y in (source_labels, target_labels)
    )
    estimator = make_estimator("cascade").fit(source, source_labels, target, twins=(source, target))
    np.testing.assert_allclose(
        estimator.transitions_, np.array([[1, 1, 0], [0, 2, 0], [0, 0, 2]]) / 6, atol=0.01
    )
    x1, x2 = np.full((2, 1, 3), 1.7)
    p1, p2 = (
        np.array(
            [
                multivariate_normal(*moments).pdf(x @ estimator.axes_)
                for moments in zip(*model[1:], strict=True)
            ]
        )
        for model, x in ((estimator.source_model_, x1), (estimator.target_model_, x2))
    )
    joint = (np.outer(p1, p2) * estimator.transitions_).sum(0)
    assert estimator.predict_proba(x2, before=x1)[0] == pytest.approx(joint / joint.sum())
    assert estimator.predict_proba(x2, before=x1 * np.nan) == pytest.approx(
        estimator.predict_proba(x2)
    )


def test_lapsvm_has_the_deformed_kernel():
    estimator = make_estimator("lapsvm", smoothness=3).fit(SOURCE, LABELS, TARGET)
    K, L = (
        rbf_kernel(POOLED, gamma=estimator.kernel_map_.gamma),
        3 * laplacian(build_neighbor_graph(POOLED, 6, True).toarray(), True),
    )
    features = estimator.kernel_map_(POOLED) @ estimator.axes_
    np.testing.assert_allclose(
        features @ features.T, K - K @ np.linalg.solve(np.eye(70) + L @ K, L @ K), atol=1e-7
    )


@pytest.mark.parametrize("name", ["tsvm", "dasvm"])
def test_semilabeled_svms_follow_their_schedules(name, monkeypatch):
    calls, original_fit = [], BinarySVM.fit

    def record_fit(self, weights):
        calls.append((self.signs.copy(), weights))
        original_fit(self, weights)

    monkeypatch.setattr(BinarySVM, "fit", record_fit)
    labels = np.arange(200) % 2
    source, target = np.random.default_rng(0).normal(size=(2, 200, 2)) + 2 * labels[:, None]
    make_estimator(name).fit(source, labels, target + 0.3)
    first, last = calls[1], calls[-1]
    assert [(first[0][200:] == sign).sum() for sign in (1, -1)] == [6, 6]  # 3% of 200
    assert last[1][200:][last[0][200:] != 0].max() == pytest.approx(0.5)
    if name == "tsvm":
        assert first[1][-1] == pytest.approx(0.01 + 0.49 / 100)
        assert last[0][:200].all()
    else:
        assert ((first[0][:200] == 0).sum(), first[1][0]) == (12, pytest.approx(1 - 0.99 / 100))
        assert not last[0][:200].any()


def test_virtual_svm_is_trained_on_five_copies_of_the_support_vectors(monkeypatch):
    training_sets, original_fit = [], SVM.fit
    monkeypatch.setattr(
        SVM, "fit", lambda self, X, y: training_sets.append(X) or original_fit(self, X, y)
    )
    source = SOURCE + CLASS_OFFSETS + 9
    estimator = make_estimator("virtual-svm").fit(source, LABELS, TARGET)
    support = source[
        SVC(C=estimator.svm_.C, gamma=estimator.svm_.gamma)
        .fit(estimator.scaler_.transform(source), LABELS)
        .support_
    ]
    copies = estimator.scaler_.inverse_transform(training_sets[-1])
    assert len(copies) == 5 * len(support)
    assert cdist(support * np.exp(0.1), copies).min(1).max() < 1e-9


def test_band_scores_match_their_formulas():
    unit_variance = np.ones((1, 1))
    # Between N(0, 1) and N(2, 4), the Bhattacharyya distance is 4 / 20 + ln(5 / 4) / 2.
    expected = np.sqrt(2 * (1 - np.exp(-0.2) / 1.25**0.5))
    assert compute_jeffries_matusita(
        np.zeros(1), unit_variance, np.full(1, 2), 4 * unit_variance
    ) == pytest.approx(expected)

    estimator = make_estimator("invariant-bands-kernel", generations=0).fit(SOURCE, LABELS, TARGET)
    relevance, shift = estimator._score_subsets(SOURCE[None], LABELS, TARGET[None])
    K, centering = rbf_kernel(POOLED, gamma=1 / 12), np.eye(40) - 1 / 40
    assert relevance[0] == pytest.approx(
        np.trace(K[:40, :40] @ centering @ (LABELS[:, None] == LABELS) @ centering) / 1600
    )
    assert shift[0] == pytest.approx(
        np.trace(
            K
            @ (build_class_mmd_matrix(LABELS[cdist(TARGET, SOURCE).argmin(1)]) - 3 * np.outer(E, E))
        )
    )


def test_genetic_search_finds_the_exact_pareto_front(rng):
    band_costs = rng.random((12, 2))
    all_subsets = np.array(list(combinations(range(12), 3)))
    costs = band_costs[all_subsets].sum(1)
    is_optimal = [not ((costs < cost).all(1)).any() for cost in costs]
    front = NSGA2Search(lambda subsets: band_costs[subsets].sum(1), 12, 3).find_pareto_front(
        30, 40, rng
    )
    assert sorted(front.tolist()) == all_subsets[is_optimal].tolist()


def test_tradaboost_update_matches_its_formula():
    misclassified = np.array([1, 0, 0, 1, 0, 0, 0], bool)
    source_factor = 1 / (1 + np.sqrt(2 * np.log(3) / 10))
    assert update_tradaboost_weights(np.ones(7), misclassified, 3, 10) == pytest.approx(
        [source_factor, 1, 1, 3, 1, 1, 1]
    )


@pytest.mark.parametrize("class_count", [2, 4])
def test_svm_probabilities_follow_the_pairwise_margins(class_count, rng):
    labels = np.arange(120) % class_count
    X = 3 * np.eye(4)[labels] + rng.normal(size=(120, 4))
    model, reference = (
        SVM(1, 0.2).fit(X, labels),
        SVC(gamma=0.2, decision_function_shape="ovo").fit(X, labels),
    )
    assert np.mean(model.predict(X) == reference.predict(X)) > 0.97
    margins = np.zeros((120, class_count, class_count))
    margins[:, *np.triu_indices(class_count, 1)] = reference.decision_function(X).reshape(
        120, -1
    ) * (1 if class_count > 2 else -1)
    expected = normalize(1 / np.exp(2 * (margins.mT - margins)).sum(2), "l1")
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-3)
