"""Kernel canonical correlation analysis of co-registered samples."""

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.estimators import Classical
from geoshift.methods.classical.cca import CCAAligner


class KernelCCAAligner(CCAAligner):
    """Apply CCA in the feature space of one Gaussian kernel per domain.

    Args:
        width: A factor on each kernel's squared bandwidth.
    """

    dimensions: int = 20
    ridge: float = 0.1
    width: float = 1.0


class KernelCCA(Classical):
    """Kernel canonical correlation analysis between the two dates of the same pixels."""

    card = Card(
        name="kcca",
        paper="Volpi, Camps-Valls and Tuia, 2015, as in Tuia, Persello and Bruzzone, 2016",
        family=Family.CLASSICAL,
        needs={Need.VECTORS, Need.TWINS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="Every pixel is paired here, so the semisupervised term for unpaired pixels is "
        "omitted.",
    )
    estimator = KernelCCAAligner

    class Options(Method.Options):
        dimensions: int = option(KernelCCAAligner.dimensions, search=(4, 60), ge=1)
        ridge: float = option(KernelCCAAligner.ridge, search=(0.001, 10))
        width: float = option(KernelCCAAligner.width, search=(0.1, 10), gt=0)
