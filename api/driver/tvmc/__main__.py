"""`python -m stepwell.driver.tvmc` is the `stepwell` command."""

import sys

from stepwell.tools.cli import main

if __name__ == "__main__":
    sys.exit(main())
