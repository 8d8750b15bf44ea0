"""What a family must supply."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._arrays import Array, Raw
from .._distributions.predictive import Predictive

FAMILIES: dict[str, type["Family"]] = {}


@dataclass(frozen=True)
class Family(ABC):
    """A likelihood with one booster for each of its parameters.

    A subclass sets `name` and `parameters`, and supplies `nll`, `gradient`, `fisher` and
    `distribution`. Start values, natural gradients, calibration and saving follow from those.
    Its dataclass fields are saved with the model, so JSON must be able to hold them.

    Attributes
    ----------
    name : str
        The name that `distribution=` and saved models use.
    parameters : tuple of str
        The boosters' names. The wrapped config applies to the first. One named ``"psi"`` is a
        spread, and learns only from errors on rows that the first booster has not seen.
    support : str
        The targets that the family can describe, in words for an error message.
    """

    name: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]] = ("mu", "psi")
    support: ClassVar[str] = "any finite target"

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    @abstractmethod
    def nll(self, raw: Raw, y: Array) -> Array:
        """Compute the negative log-likelihood (NLL).

        Parameters
        ----------
        raw : dict of str to ndarray of shape (n,)
            The boosters' outputs, by parameter.
        y : ndarray of shape (n,)
            The targets, in their own units.

        Returns
        -------
        ndarray of shape (n,)
            Each row's NLL.
        """

    @abstractmethod
    def gradient(self, name: str, raw: Raw, y: Array) -> Array:
        """Differentiate `nll` by one parameter.

        Parameters
        ----------
        name : str
            The parameter.
        raw : dict of str to ndarray of shape (n,)
            The boosters' outputs, by parameter.
        y : ndarray of shape (n,)
            The targets, in their own units.

        Returns
        -------
        ndarray of shape (n,)
            Each row's derivative.
        """

    @abstractmethod
    def fisher(self, name: str, raw: Raw) -> Array:
        """Give one parameter's entry on the diagonal of the Fisher matrix.

        Parameters
        ----------
        name : str
            The parameter.
        raw : dict of str to ndarray of shape (n,)
            The boosters' outputs, by parameter.

        Returns
        -------
        ndarray of shape (n,) or ()
            The expected square of `gradient`. It may be one number for all rows.
        """

    @abstractmethod
    def distribution(self, params: Raw) -> Predictive:
        """Build the distribution that the boosters' outputs stand for.

        Parameters
        ----------
        params : dict of str to ndarray of shape (n,)
            The boosters' outputs, by parameter.

        Returns
        -------
        Predictive
            One distribution for each row.
        """

    def in_support(self, y: Array) -> Array:
        """Say which targets the family can describe.

        Parameters
        ----------
        y : ndarray of shape (n,)
            Finite targets.

        Returns
        -------
        ndarray of bool, shape (n,)
            True for all of them, unless a subclass says otherwise.
        """
        return np.ones(len(y), dtype=bool)


def as_family(distribution: "str | Family") -> Family:
    """Look up the family that a `distribution` argument stands for.

    Parameters
    ----------
    distribution : str or Family
        A family's name, or a family.

    Returns
    -------
    Family
        The family, with its default settings if it was named.
    """
    if isinstance(distribution, Family):
        return distribution
    if not isinstance(distribution, str) or distribution not in FAMILIES:
        raise ValueError(
            f"Unknown distribution {distribution!r}. Use a Family or one of {sorted(FAMILIES)}."
        )
    return FAMILIES[distribution]()
