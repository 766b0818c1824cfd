from cemtrain.cli import main

raise SystemExit(main())
