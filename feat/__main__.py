"""`python -m feat` is the `feat` command."""

import sys

from feat.cli import main

if __name__ == "__main__":
    sys.exit(main())
