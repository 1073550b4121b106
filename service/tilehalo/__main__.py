from tilehalo.cli import main

main()
