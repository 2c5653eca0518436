import sys

from generalist.conformance._checking.command import main

sys.exit(main())
