"""Tests the losses against float64 values that other libraries computed for the same inputs.

The reference implementations are skada 0.6, TLlib, transferlearning, and the authors' Xlearn, DSAN,
CDAN and BNM.
"""

import numpy as np
import pytest
import reference_training
import torch
from reference_training import make_sampled_units, make_units

from geoshift.methods.adversarial.afn import compute_feature_norm_loss
from geoshift.methods.adversarial.bnm import compute_nuclear_norm
from geoshift.methods.adversarial.bsp import compute_spectral_penalty
from geoshift.methods.adversarial.ddc import compute_linear_mmd
from geoshift.methods.adversarial.deep_coral import compute_coral_distance
from geoshift.methods.adversarial.deepjdot import compute_transport_cost
from geoshift.methods.adversarial.dsan import compute_local_mmd
from geoshift.methods.adversarial.jan import compute_joint_mmd
from geoshift.methods.adversarial.mcc import compute_class_confusion
from geoshift.methods.adversarial.mdd import compute_margin_disparity
from geoshift.methods.blocks.discriminators import compute_domain_loss
from geoshift.methods.blocks.kernels import compute_domain_kernels, compute_mmd
from geoshift.methods.blocks.pseudo_labels import compute_pseudo_label_loss, select_confident
from geoshift.tasks.kinds.classification import Classification
from geoshift.tasks.kinds.outputs import Output, Prediction

sample_normal = np.random.RandomState(0).randn
SOURCE_FEATURES, TARGET_FEATURES = sample_normal(8, 6), 1.5 * sample_normal(8, 6) + 0.5
SOURCE_LOGITS, TARGET_LOGITS = 2 * sample_normal(8, 3), 2 * sample_normal(8, 3)
SECOND_HEAD_SOURCE_LOGITS = make_units(sample_normal(8, 3)).logits
SECOND_HEAD_TARGET_LOGITS = make_units(sample_normal(8, 3)).logits
SOURCE = make_units(SOURCE_FEATURES, SOURCE_LOGITS)
TARGET = make_units(TARGET_FEATURES, TARGET_LOGITS)
SAMPLED_SOURCE = make_sampled_units(SOURCE_FEATURES, SOURCE_LOGITS, np.arange(8) % 3)
SAMPLED_TARGET = make_sampled_units(TARGET_FEATURES, TARGET_LOGITS)


def compute_linear_domain_loss(source, target):
    def discriminator(features):
        return 0.1 * features @ torch.arange(1.0, features.shape[1] + 1)

    return compute_domain_loss(
        source, target, discriminator(source.features), discriminator(target.features)
    )


def compute_cdan_loss(certainty):
    model, _ = reference_training.make_model_and_batch(
        "cdan", reference_training.make_vector_inputs(np.random.default_rng(0)), certainty=certainty
    )
    return compute_linear_domain_loss(
        model.condition_features(SOURCE), model.condition_features(TARGET)
    )


def compute_dan_loss():
    kernel = compute_domain_kernels(SAMPLED_SOURCE, SAMPLED_TARGET) + compute_domain_kernels(
        SAMPLED_SOURCE, SAMPLED_TARGET, "logits"
    )
    return compute_mmd(kernel.sum(0), SAMPLED_SOURCE.valid, SAMPLED_TARGET.valid)


def compute_afn_gradient():
    features = SOURCE.features.clone().requires_grad_()
    compute_feature_norm_loss(SOURCE._replace(features=features), 1).backward()
    return features.grad[0, 0]


def compute_mcd_discrepancy():
    model, _ = reference_training.make_model_and_batch(
        "mcd", reference_training.make_vector_inputs(np.random.default_rng(0))
    )
    model.second_head.forward = lambda _: SECOND_HEAD_TARGET_LOGITS
    return model._compute_discrepancy(Output({}, *TARGET, None))


def compute_self_training_loss():
    guess = select_confident(Prediction(TARGET.logits.softmax(1) * TARGET.valid[:, None]), 0.7)
    return compute_pseudo_label_loss(
        Classification(3),
        Output({}, SECOND_HEAD_TARGET_LOGITS, SECOND_HEAD_TARGET_LOGITS, TARGET.valid, None),
        guess,
    )


CASES = {
    "ddc, transferlearning": (lambda: compute_linear_mmd(SOURCE, TARGET), 1.3412343),
    "dan, Xlearn": (compute_dan_loss, 0.17637069),
    "jan, Xlearn": (lambda: compute_joint_mmd(SAMPLED_SOURCE, SAMPLED_TARGET), 0.057825803),
    "dsan, authors": (lambda: compute_local_mmd(SAMPLED_SOURCE, SAMPLED_TARGET), 1.6474927),
    "deep-coral, skada": (lambda: compute_coral_distance(SOURCE, TARGET), 1.5214795),
    "deepjdot, skada": (
        lambda: compute_transport_cost(SAMPLED_SOURCE, SAMPLED_TARGET, 0.1, 0.5),
        1.5826897,
    ),
    "mcc, skada and TLlib": (lambda: compute_class_confusion(TARGET, 2.5), 0.59437267),
    "mdd, TLlib": (
        lambda: (
            -compute_margin_disparity(
                SOURCE, TARGET, 4, SECOND_HEAD_SOURCE_LOGITS, SECOND_HEAD_TARGET_LOGITS
            )
        ),
        -6.2545106,
    ),
    "mcd, TLlib": (compute_mcd_discrepancy, 0.27863888),
    "afn, TLlib": (compute_afn_gradient, -0.11917366),
    "dann, TLlib": (lambda: compute_linear_domain_loss(SOURCE, TARGET), 0.97362469),
    "cdan, TLlib": (lambda: compute_cdan_loss(0), 1.5388493),
    "cdan with entropy, authors": (lambda: compute_cdan_loss(1), 1.4835035),
    "pseudo-label and fixmatch, TLlib": (compute_self_training_loss, 0.39949464),
    # These two are scaled from 8 rows to 36, as their cards state.
    "bsp, TLlib": (
        lambda: (
            (compute_spectral_penalty(SAMPLED_SOURCE) + compute_spectral_penalty(SAMPLED_TARGET))
            * 8
            / 36
        ),
        70.916059,
    ),
    "bnm, authors": (lambda: compute_nuclear_norm(SAMPLED_TARGET) * (8 * 36) ** 0.5 / 3, 1.1905032),
}


@pytest.mark.parametrize("case", CASES)
def test_loss_matches_reference_implementation(case):
    compute_actual, expected = CASES[case]
    assert compute_actual().item() == pytest.approx(expected, rel=1e-4)
