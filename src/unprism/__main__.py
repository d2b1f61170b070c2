import sys

from unprism.cli import main

sys.exit(main())
