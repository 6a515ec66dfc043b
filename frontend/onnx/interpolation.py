"""How much an element counts, by its distance from the point that is sampled."""

from stepwell.dialects.relay.builder import Tensor


def triangle(distance: Tensor) -> Tensor:
    return (distance.like(1) - distance).maximum(0)


def cubic(distance: Tensor, a: float = -0.75) -> Tensor:
    near = (distance * (a + 2) - (a + 3)) * (distance * distance) + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return (distance > 2).where(far.like(0), (distance > 1).where(far, near))
