"""`python -m xilrl`, for where the `xilrl` script is not on the path."""

from xilrl.cli.app import main

main()
