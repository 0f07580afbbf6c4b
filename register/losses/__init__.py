"""Data terms: divergences between measures, for a fit or for any torch code."""

from register.errors import OptionError
from register.losses.divergence import Divergence
from register.losses.estimation import fit_model
from register.losses.landmarks import Landmarks
from register.losses.mmd import MMD, Currents, Energy, Sobolev, Varifold
from register.losses.phi import chi_squared, generalised_kl, hellinger, kl, total_variation
from register.losses.sinkhorn import W1, Flat, Sinkhorn
from register.losses.term import Loss, Term
from register.shapes.measure import Measure

__all__ = [
    "MMD",
    "W1",
    "Currents",
    "Divergence",
    "Energy",
    "Flat",
    "Landmarks",
    "Loss",
    "Measure",
    "Sinkhorn",
    "Sobolev",
    "Term",
    "Varifold",
    "chi_squared",
    "fit_model",
    "generalised_kl",
    "hellinger",
    "kl",
    "named",
    "total_variation",
]

_BY_NAME: dict[str, type[Term]] = {
    kind.__name__.lower(): kind
    for kind in (Sinkhorn, W1, Flat, MMD, Sobolev, Energy, Currents, Varifold, Landmarks)
}


def named(name: str, **options: object) -> Term:
    """Return the loss that `--loss NAME` means. An option of None keeps its default."""
    if name not in _BY_NAME:
        raise OptionError(f"there is no loss {name!r}; choose from {', '.join(_BY_NAME)}")
    kind = _BY_NAME[name]
    given = {option: value for option, value in options.items() if value is not None}
    for option in given.keys() - kind.__dataclass_fields__:  # type: ignore[attr-defined]
        raise OptionError(f"the {name} loss has no {option}")
    return kind(**given)
