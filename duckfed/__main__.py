from duckfed.cli import main

main()
