"""`python -m riciannet`, which is also how `torchrun` starts training."""

import sys

from riciannet.cli import main

sys.exit(main())
