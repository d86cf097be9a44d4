from asradv_core.cli.main import main

raise SystemExit(main())
