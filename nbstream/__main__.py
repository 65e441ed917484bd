from nbstream.cli import main

main()
