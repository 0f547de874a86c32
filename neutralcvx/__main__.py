"""`python -m neutralcvx`."""

from neutralcvx.cli import main

main()
