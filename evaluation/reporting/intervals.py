"""Confidence intervals for differences in accuracy."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean

Z_95 = NormalDist().inv_cdf(0.975)


def compute_paired_interval(differences: Sequence[int], groups: Sequence[str]) -> tuple[float, float]:
    """Return a 95% confidence interval for the mean difference between two methods on the same cases.

    Cases of one group are correlated, so the variance is cluster-robust. On few cases that estimate can
    be zero, so Agresti and Min's interval for independent pairs is the lower bound of the width.

    Args:
        differences: For each case, -1, 0 or 1.
        groups: The group of each case.
    """
    size, mean = len(differences), fmean(differences)
    residuals: dict[str, float] = defaultdict(float)
    for difference, group in zip(differences, groups, strict=True):
        residuals[group] += difference - mean
    degrees_of_freedom = max(len(residuals) - 1, 1)
    sum_of_squares = sum(residual**2 for residual in residuals.values())
    clustered_variance = len(residuals) / degrees_of_freedom * sum_of_squares / size**2
    counts = Counter(differences)
    wins, losses = counts[1], counts[-1]
    independent_variance = (wins + losses + 1 - (wins - losses) ** 2 / (size + 2)) / (size + 2) ** 2
    margin = max(
        _approximate_t_quantile(degrees_of_freedom) * sqrt(clustered_variance),
        Z_95 * sqrt(independent_variance),
    )
    return max(mean - margin, -1.0), min(mean + margin, 1.0)


def _approximate_t_quantile(degrees_of_freedom: int) -> float:
    """Return the 97.5% quantile of Student's t distribution, by the Cornish-Fisher expansion."""
    z, n = Z_95, degrees_of_freedom
    return z + (z**3 + z) / (4 * n) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * n**2)
