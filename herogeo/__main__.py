from herogeo.cli import main

main()
