"""Makes `python -m ringfence` run the `ringfence` command."""

from ringfence.cli import main

main()
