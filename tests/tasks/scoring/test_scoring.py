"""Tests that compare every metric with a reference implementation."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from faster_coco_eval import COCO, COCOeval_faster
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from sklearn import metrics
from torchmetrics.functional.image import spectral_angle_mapper

from geoshift.benchmark.speed.leaderboard import build_synthetic_statistics
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.boxes import CROWD, DIFFICULT
from geoshift.tasks.scoring import ConfusionStatistics, DetectionStatistics, ImageQualityStatistics
from geoshift.tasks.scoring.matches import LOG_ODDS_RANGE, SCORE_BIN_COUNT
from geoshift.tasks.scoring.quality import measure_image_quality


def with_macro_average(score, **fixed_kwargs):
    return lambda *args, **kwargs: score(*args, average="macro", **fixed_kwargs, **kwargs)


REFERENCE_METRICS = {
    "accuracy": metrics.accuracy_score,
    "class-mean": metrics.balanced_accuracy_score,
    "kappa": metrics.cohen_kappa_score,
    "miou": with_macro_average(metrics.jaccard_score),
    "mean-f1": with_macro_average(metrics.f1_score),
    "iou": with_macro_average(metrics.jaccard_score, labels=[1]),
    "f1": with_macro_average(metrics.f1_score, labels=[1]),
}


def generate_labels(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(IGNORE, 5, 200)  # class 5 is only predicted, and class 6 never occurs
    return truth, np.where(rng.random(200) < 0.6, truth.clip(min=0), rng.integers(0, 6, 200))


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("metric", sorted(ConfusionStatistics.METRICS))
@pytest.mark.parametrize("seed", range(5))
def test_scores_and_resampled_scores_match_scikit_learn(metric, seed):
    truth, predicted = generate_labels(seed)
    groups, scored_mask = np.arange(200) % 8, truth != IGNORE
    confusion = ConfusionStatistics.from_predictions(truth, predicted, 10 * groups, 7)
    scored_labels = (truth[scored_mask], predicted[scored_mask])
    assert confusion.score(metric) == pytest.approx(100 * REFERENCE_METRICS[metric](*scored_labels))
    weights = np.random.default_rng(seed).integers(1, 4, 8).astype(float)
    expected = REFERENCE_METRICS[metric](*scored_labels, sample_weight=weights[groups[scored_mask]])
    assert confusion.score_resamples(metric, weights[None])[0] == pytest.approx(100 * expected)
    best_constant = max(
        REFERENCE_METRICS[metric](scored_labels[0], np.full(scored_mask.sum(), label))
        for label in range(5)
    )
    assert confusion.compute_trivial_score(metric) == pytest.approx(100 * best_constant, abs=1e-9)


def test_scores_on_a_subset_of_classes():
    truth, predicted = generate_labels(0)
    confusion = ConfusionStatistics.from_predictions(truth, predicted, np.arange(200), 7)
    scored_mask = truth != IGNORE
    in_subset = np.isin(truth, [0, 3])
    assert confusion.score("accuracy", [0, 3]) == pytest.approx(
        100 * (truth == predicted)[in_subset].mean()
    )
    expected = metrics.jaccard_score(
        truth[scored_mask], predicted[scored_mask], labels=[0, 3], average="macro"
    )
    assert confusion.score("miou", [0, 3]) == pytest.approx(100 * expected)


def test_merging_excess_groups_preserves_the_score():
    truth = np.arange(5000) % 3
    confusion = ConfusionStatistics.from_predictions(truth, truth.clip(max=1), np.arange(5000), 3)
    assert (confusion.group_count, confusion.score("accuracy")) == (2000, pytest.approx(66.68))


def generate_detections(seed, counts=(300, 12, 0, 5)):
    """Class 2 is detected but absent from the ground truth, and class 3 is never detected."""
    rng, truths, detections = np.random.default_rng(seed), [], []
    for count in counts:
        corners = rng.uniform(0, 400, (count, 2))
        boxes = np.hstack([corners, corners + rng.uniform(10, 40, (count, 2))])
        classes, crowd = rng.choice([0, 1, 3], count), CROWD * (rng.random(count) < 0.05)
        truths.append(np.column_stack([boxes, classes, crowd]))
        box_indices = rng.integers(0, max(count, 1), int(1.4 * count))
        jittered = np.column_stack(
            [boxes[box_indices] + rng.normal(0, 1.5, (len(box_indices), 4)), classes[box_indices]]
        )
        false_positives = np.column_stack(
            [rng.uniform(0, 400, (9, 1)) + np.array([0, 0, 20, 20]), np.arange(9) % 3]
        )
        image_detections = np.vstack([jittered[jittered[:, 4] != 3], false_positives])
        detections.append(
            np.column_stack([image_detections, rng.uniform(0.05, 1, len(image_detections))])
        )
    return detections, truths


def score_with_coco(detections, truths):
    def make_annotation(image, row):
        box = [*row[:2], row[2] - row[0], row[3] - row[1]]
        return {"image_id": image, "category_id": int(row[4]), "bbox": box, "area": box[2] * box[3]}

    annotations = [
        {**make_annotation(image, row), "iscrowd": int(row[5] == CROWD)}
        for image, rows in enumerate(truths, 1)
        for row in rows.tolist()
    ]
    truth = COCO(
        {
            "images": [
                {"id": image + 1, "width": 500, "height": 500} for image in range(len(truths))
            ],
            "categories": [{"id": label, "name": str(label)} for label in range(4)],
            "annotations": [
                {**annotation, "id": index} for index, annotation in enumerate(annotations, 1)
            ],
        }
    )
    results = [
        {**make_annotation(image, row), "score": row[5]}
        for image, rows in enumerate(detections, 1)
        for row in rows.tolist()
    ]
    evaluation = COCOeval_faster(truth, truth.loadRes(results), "bbox")
    evaluation.params.maxDets = [1, 10, 10_000]
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, -1]
    return [100 * values[values >= 0].mean() for values in (precision[0], precision)]


def score_with_geoshift(detections, truths):
    statistics = DetectionStatistics.from_detections(detections, truths, np.arange(len(truths)), 4)
    return [statistics.score("map50"), statistics.score("map")]


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_matches_coco_with_300_boxes_and_an_absent_class(seed):
    detections, truths = generate_detections(seed)
    assert score_with_geoshift(detections, truths) == pytest.approx(
        score_with_coco(detections, truths), abs=0.1
    )
    # With a separate bin for each score, the result is exact.
    log_odds = iter(
        np.random.default_rng(seed).permutation(np.linspace(*LOG_ODDS_RANGE, SCORE_BIN_COUNT))
    )
    for boxes in detections:
        boxes[:, 5] = [1 / (1 + np.exp(-next(log_odds))) for _ in boxes]
    assert score_with_geoshift(detections, truths) == pytest.approx(
        score_with_coco(detections, truths), abs=1e-9
    )


def test_300_perfect_boxes_score_100_and_no_detection_0():
    truth = generate_detections(0)[1][0] * [1, 1, 1, 1, 1, 0]
    assert score_with_geoshift([truth + np.array([0, 0, 0, 0, 0, 0.9])], [truth]) == [100, 100]
    assert score_with_geoshift([np.zeros((0, 6))], [truth]) == [0, 0]


def test_a_group_weight_is_equivalent_to_repeating_its_images():
    detections, truths = generate_detections(1, (20, 12, 5))
    actual = DetectionStatistics.from_detections(
        detections, truths, np.arange(3), 4
    ).score_resamples("map50", np.array([[2.0, 0, 1]]))
    assert actual[0] == pytest.approx(
        score_with_geoshift(*([arrays[i] for i in (0, 0, 2)] for arrays in (detections, truths)))[0]
    )


def test_a_difficult_box_is_ignored_whether_detected_or_missed():
    truth = np.array([[0, 0, 10, 10, 0, 0], [20, 20, 30, 30, 0, DIFFICULT]], float)
    boxes = np.array([[20, 20, 30, 30, 0, 0.9], [0, 0, 10, 10, 0, 0.5]])
    assert (
        score_with_geoshift([boxes], [truth])
        == score_with_geoshift([boxes[1:]], [truth])
        == [100, 100]
    )


def generate_image_pair(seed, bands=4):
    rng = np.random.default_rng(seed)
    clear = rng.uniform(0.1, 0.9, (12, 10, bands)).repeat(4, 0).repeat(4, 1)
    return (clear + rng.normal(0, 0.02 * (seed + 1), clear.shape)).clip(0, 1), clear


@pytest.mark.parametrize("strip_height", [3, 17, 48])
def test_image_quality_matches_the_references_for_any_strip_height(strip_height):
    pairs = [generate_image_pair(seed) for seed in range(3)]
    measurements = [
        measure_image_quality(
            (restored[top : top + strip_height], *[clear[top : top + strip_height]] * 2)
            for top in range(0, 48, strip_height)
        )
        for restored, clear in pairs
    ]
    quality = ImageQualityStatistics.from_measurements(measurements, np.array([5, 5, 9]))
    ssim_options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    reference_metrics = {
        "psnr": lambda a, b: peak_signal_noise_ratio(b, a, data_range=1),
        "ssim": lambda a, b: 100 * structural_similarity(a, b, data_range=1, **ssim_options),
        "sam": lambda *images: spectral_angle_mapper(
            *(torch.tensor(image).movedim(-1, 0)[None] for image in images)
        ).rad2deg(),
    }
    for metric, reference in reference_metrics.items():
        expected = np.mean([float(reference(*images)) for images in pairs])
        assert quality.score(metric) == pytest.approx(expected, rel=1e-4)


def test_image_quality_excludes_nodata_pixels():
    restored, clear = generate_image_pair(0)
    with_nodata = np.where(np.arange(40)[:, None] < 25, clear, np.nan)
    cropped = restored[:, :25], clear[:, :25], restored[:, :25]
    assert measure_image_quality([(restored, with_nodata, restored)]) == pytest.approx(
        measure_image_quality([cropped]), rel=1e-5
    )


@pytest.mark.parametrize("metric", ["accuracy", "miou", "f1", "kappa", "hos", "map50", "map"])
def test_batched_scoring_matches_individual_scoring(metric):
    rng = np.random.default_rng(0)
    board = SimpleNamespace(
        kind="detection" if "map" in metric else "change", classes=range(3), metric=metric
    )
    runs = [build_synthetic_statistics(board, skill, rng) for skill in (0.4, 0.6, 0.9)]
    weights = rng.poisson(1, (5, runs[0].group_count))
    individual = [
        [run.score_resamples(metric, 1.0 * row[None])[0] for run in runs] for row in weights
    ]
    batched = runs[0].average_resampled_scores(runs, metric, weights.astype(np.float32))
    assert batched == pytest.approx(np.mean(individual, 1), abs=0.05)
    expected = [run.score_resamples(metric, np.ones((1, run.group_count)), [2])[0] for run in runs]
    assert runs[0].score_runs(runs, [(metric, [2])])[0] == pytest.approx(expected)
    assert runs[0].compute_supports(runs).tolist() == [run.compute_support() for run in runs]
