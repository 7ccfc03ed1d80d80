import sys

from ptokit.cli import main

sys.exit(main())
