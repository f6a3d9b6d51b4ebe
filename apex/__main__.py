from apex.cli.main import main

raise SystemExit(main())
