"""Networks with random weights, for tests and benchmarks."""

from stepwell.relay.testing import resnet

__all__ = ["resnet"]
