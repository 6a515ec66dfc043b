"""The older spelling of `contrib.utils`."""

from stepwell.contrib.utils import TempDirectory, tempdir

__all__ = ["TempDirectory", "tempdir"]
