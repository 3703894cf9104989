from pipegauge._cli import main

main()
