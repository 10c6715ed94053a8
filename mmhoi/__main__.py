"""`python -m mmhoi`, which launchers such as torchrun can start."""

import sys

from mmhoi.cli import main

sys.exit(main())
