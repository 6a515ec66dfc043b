"""Building blocks that know nothing of the IR: errors, files, index algebra, windows."""

import time

IMPORTED = time.time_ns()
"""This package loads first, so a source file changed after this may not be what is running."""
