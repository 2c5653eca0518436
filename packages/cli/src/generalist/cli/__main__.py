from generalist.cli import main

raise SystemExit(main())
