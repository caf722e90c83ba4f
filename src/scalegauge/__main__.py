from scalegauge.cli import main

raise SystemExit(main())
