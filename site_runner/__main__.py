from site_runner.cli import main

main()
