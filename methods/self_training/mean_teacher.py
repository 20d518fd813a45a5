"""Implements Mean Teacher with the target as the unlabeled data."""

from torch import Tensor

from geoshift.methods import Batch, Card, Family, Guess, Losses, Method, Network, View, option
from geoshift.methods.blocks.augmentation import apply_strong_augmentation
from geoshift.methods.blocks.pseudo_labels import select_confident
from geoshift.methods.blocks.schedules import compute_gaussian_ramp
from geoshift.methods.blocks.teachers import Teacher, TeacherStudentMethod
from geoshift.tasks.kinds.outputs import Prediction


class MeanTeacher(TeacherStudentMethod):
    """Enforce consistency on noisy target views with a moving-average teacher, which predicts."""

    card = Card(
        name="mean-teacher",
        paper="Tarvainen and Valpola, 2017, NeurIPS",
        family=Family.SELF_TRAINING,
        departures="The consistency loss applies to the target only. The two views have the same "
        "geometry and differ in Gaussian noise. The ramp and the averaging horizon are fractions "
        "of the budget. The authors' weight is 100 times the labeled fraction of a batch, which "
        "gives 8 on CIFAR-10.",
    )

    class Options(Method.Options):
        weight: float = option(10.0, search=(1, 100))
        noise: float = option(0.15, search=(0.05, 0.5))  # in standard deviations of the input
        horizon: float = option(0.05, search=(0.005, 0.2))
        ramp: float = option(0.25, search=(0.05, 0.5), gt=0)

    options: Options

    def build(self, network: Network) -> None:
        self.teacher = Teacher(network)

    def losses(self, batch: Batch) -> Losses:
        source_images = batch.source.images
        source, student = self.forward_joint(source_images, self._add_noise(batch.target.images))
        noisy_images = self._add_noise(batch.target.images)
        teacher = self.apply_to_batches(self.teacher, source_images, noisy_images)
        teacher = teacher[len(source_images) :]
        weight = self.options.weight * compute_gaussian_ramp(self.progress / self.options.ramp)
        return {
            "task": self.kind.loss(source, batch.labels),
            "consistency": weight * self.kind.consistency(student, teacher),
        }

    def predict(self, images: Tensor) -> Prediction:
        return self.kind.predict(self.teacher(images))

    def guess(self, view: View) -> Guess | None:
        return select_confident(self.predict(view.images)) if self.kind.class_count else None

    def _add_noise(self, images: Tensor) -> Tensor:
        return apply_strong_augmentation(self.network, images, noise=self.options.noise)
