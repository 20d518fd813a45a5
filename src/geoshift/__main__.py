"""The entry point of `python -m geoshift`."""

from geoshift.cli.app import main

main()
