from cvrflow.cli.main import main

main()
