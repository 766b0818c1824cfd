from cemnode.cli.main import main

raise SystemExit(main())
