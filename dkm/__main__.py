"""`python -m dkm` is the same program as `dkm`."""

import sys

from dkm.cli import main

if __name__ == "__main__":
    sys.exit(main())
