#!/usr/bin/env python
"""torchrun, ending with the ranks' error in place of its own report."""

import sys

from mmhoi.cli.ranks import launch

if __name__ == "__main__":
    sys.exit(launch(sys.argv[1:]))
