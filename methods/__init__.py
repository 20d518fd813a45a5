"""The API for writing methods. Each method is one file in the directory of its family."""

from geoshift.methods.base import Method
from geoshift.methods.batch import Batch, Guess, View
from geoshift.methods.card import Card, choice, option
from geoshift.methods.pool import Pool
from geoshift.methods.stage import Context, Losses, Phase, Stage, Traits
from geoshift.tasks.config.families import Family, Fidelity
from geoshift.tasks.config.needs import Need
from geoshift.tasks.kinds.base import Network

__all__ = [
    "Batch",
    "Card",
    "Context",
    "Family",
    "Fidelity",
    "Guess",
    "Losses",
    "Method",
    "Need",
    "Network",
    "Phase",
    "Pool",
    "Stage",
    "Traits",
    "View",
    "choice",
    "option",
]
