from lfir.cli import main

raise SystemExit(main())
