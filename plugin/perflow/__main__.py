from perflow.cli.main import main

main()
