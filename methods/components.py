"""The public blocks from which a new method can be composed."""

from geoshift.methods.blocks.augmentation import apply_strong_augmentation
from geoshift.methods.blocks.discriminators import (
    DomainDiscriminator,
    OutputDiscriminator,
    reverse_gradient,
)
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.pseudo_labels import (
    PseudoLabelStore,
    compute_pseudo_label_loss,
    select_confident,
)
from geoshift.methods.blocks.schedules import (
    compute_gaussian_ramp,
    compute_linear_ramp,
    compute_sigmoid_ramp,
)
from geoshift.methods.blocks.staging import RoundBasedMethod, WarmStartMethod
from geoshift.methods.blocks.teachers import EvalModeTeacher, Teacher, TeacherStudentMethod

__all__ = [
    "DomainDiscriminator",
    "EvalModeTeacher",
    "OutputDiscriminator",
    "PseudoLabelStore",
    "RoundBasedMethod",
    "Teacher",
    "TeacherStudentMethod",
    "WarmStartMethod",
    "apply_strong_augmentation",
    "compute_gaussian_ramp",
    "compute_linear_ramp",
    "compute_pseudo_label_loss",
    "compute_sigmoid_ramp",
    "entropy",
    "reverse_gradient",
    "select_confident",
]
