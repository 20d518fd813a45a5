"""Write a teacher-student method from the public blocks, and compare it with source-only."""

import geoshift
from geoshift.methods import Card, Family, Method, Need, option
from geoshift.methods.components import (
    TeacherStudentMethod,
    apply_strong_augmentation,
    compute_linear_ramp,
    compute_pseudo_label_loss,
    select_confident,
)


class NoisyTarget(TeacherStudentMethod):
    """Train on an EMA teacher's confident labels of the target, from noisy inputs."""

    card = Card(
        name="noisy-target", paper="none", family=Family.SELF_TRAINING, needs={Need.PROBABILITIES}
    )

    class Options(Method.Options):
        threshold: float = option(0.9, search=(0.5, 0.99))
        noise: float = option(0.3, search=(0, 1))
        horizon: float = option(0.05, search=(0.01, 0.2))  # of the EMA, in fractions of the budget

    def guess(self, view):
        return select_confident(
            self.kind.predict(self.teacher(view.images)), self.options.threshold
        )

    def losses(self, batch):
        guess = self.guess(batch.target)
        self.log("coverage", guess.selected_mask.float().mean())
        noisy = apply_strong_augmentation(
            self.network, batch.target.images, noise=self.options.noise
        )
        source, target = self.forward_joint(batch.source.images, noisy)
        weight = compute_linear_ramp(self.progress, 0.1, 0.5)
        return {
            "task": self.kind.loss(source, batch.labels),
            "pseudo": weight * compute_pseudo_label_loss(self.kind, target, guess),
        }


if __name__ == "__main__":
    records = geoshift.bench(
        task="indian-pines", track="frozen", methods=["source-only", NoisyTarget], split="dev"
    )
    print(geoshift.render(geoshift.tabulate(records)))
    print(geoshift.analyze("runs", methods=["noisy-target"]))
