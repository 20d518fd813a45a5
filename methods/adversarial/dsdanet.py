"""Implements the deep siamese domain adaptation network (DSDANet) for change detection."""

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, option
from geoshift.methods.blocks.kernels import compute_domain_kernels
from geoshift.methods.blocks.unit_sampling import SampledUnits, normalize_columns, sample_units

RIDGE = 1e-3


class DSDANet(Method):
    """Match the siamese difference features of two domains by MMD with learned kernel weights."""

    card = Card(
        name="dsdanet",
        paper="Chen et al., 2020, arXiv 2006.09225: its abstract, and Xu et al., 2022",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES, Need.PAIRS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The track's siamese network replaces the patch network. The linear-time "
        "estimate and the choice of kernel weights are those of Gretton et al. (2012), recomputed "
        "on each batch. The kernels are those of dan, with the same total weight, on the features "
        "only. No target label is used.",
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 3))

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        terms, weights = compute_linear_time_mmd_terms(
            sample_units(source.units), sample_units(target.units)
        )
        distances = terms @ weights
        centered = (terms - distances[:, None]).detach()
        kernel_weights = solve_kernel_weights(distances.detach(), centered * weights @ centered.T)
        return {
            "task": self.kind.loss(source, batch.labels),
            "mmd": self.options.weight * len(kernel_weights) * kernel_weights @ distances,
        }


def compute_linear_time_mmd_terms(
    source: SampledUnits, target: SampledUnits
) -> tuple[Tensor, Tensor]:
    """Compute the terms of the linear-time MMD estimate for each kernel.

    Each term comes from a disjoint quadruple: source units `a`, `b` and target units `c`, `d`.

    Returns:
        The terms, [kernels, quadruples], and the weights that average the valid ones, [quadruples].
    """
    kernel, valid = compute_domain_kernels(source, target), torch.cat([source.valid, target.valid])
    a = 2 * torch.arange(min(len(source.valid), len(target.valid)) // 2, device=valid.device)
    b, c, d = a + 1, a + len(source.valid), a + len(source.valid) + 1
    terms = kernel[:, a, b] + kernel[:, c, d] - kernel[:, a, d] - kernel[:, b, c]
    return terms, normalize_columns(valid[a] * valid[b] * valid[c] * valid[d])


def solve_kernel_weights(distances: Tensor, covariance: Tensor) -> Tensor:
    """Return the kernel weights that maximize the power of the MMD test.

    The weights b >= 0 sum to 1 and maximize b'd / sqrt(b'Qb), where d is `distances` and Q is
    `covariance`. There are few kernels, so the quadratic program is solved on all their subsets in
    one batch.
    """
    identity = torch.eye(len(distances), device=distances.device)
    bits = torch.arange(len(identity), device=identity.device)
    subsets = (
        torch.arange(1, 2 ** len(identity), device=identity.device)[:, None] >> bits & 1
    ).float()
    systems = subsets[:, None] * covariance * subsets[..., None] + RIDGE * identity
    solutions = torch.linalg.solve_ex(systems, subsets * distances).result
    power = (solutions @ distances) * (solutions >= 0).all(1)
    best_solution = solutions.index_select(0, power.argmax(0, keepdim=True))[0]
    return torch.where(power.amax() > 0, normalize_columns(best_solution), 1 / len(identity))
