"""Arithmetic on integer cents."""


def scale(cents: int, numerator: int, denominator: int) -> int:
    """Multiply by a fraction with a positive denominator, rounding halves away from zero."""
    product = cents * numerator
    magnitude = (2 * abs(product) + denominator) // (2 * denominator)
    return magnitude if product >= 0 else -magnitude


def allocate(cents: int, weights: list[int]) -> list[int]:
    """Split an amount in proportion to weights, by the largest remainder method."""
    whole = sum(weights)
    parts = [cents * weight // whole for weight in weights]
    order = sorted(range(len(weights)), key=lambda i: -(cents * weights[i] % whole))
    for i in order[: cents - sum(parts)]:
        parts[i] += 1
    return parts


def display(cents: int) -> str:
    units, rest = divmod(abs(cents), 100)
    return f"{'-' if cents < 0 else ''}{units:,}.{rest:02d}"
