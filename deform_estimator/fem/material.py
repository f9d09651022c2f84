"""The neo-Hookean law, psi = mu/2 (I1 - 3) - mu ln J + lambda/2 (ln J)^2."""

from deform_estimator.core.body import Material

LARGEST_POISSON_RATIO = 0.4995
_POINTWISE_LAMBDA_PER_MU = 9.0  # a Poisson's ratio of 0.45


def moduli(material: Material) -> tuple[float, float, float]:
    """Return Lame's constants in Pa: mu, and lambda's pointwise and averaged parts.

    The averaged part resists only the mean change of an element's volume. That is one constraint
    an element, which is few enough for quadratic tetrahedra not to lock.
    """
    ratio = min(material.poisson_ratio, LARGEST_POISSON_RATIO)
    shear = material.young_modulus / (2 * (1 + ratio))
    lame = 2 * shear * ratio / (1 - 2 * ratio)
    pointwise = min(lame, _POINTWISE_LAMBDA_PER_MU * shear)
    return shear, pointwise, lame - pointwise
