"""Building blocks that know nothing of the IR: errors, files, index algebra, windows."""
