"""`python -m jaxgap`."""

from jaxgap.cli.main import main

main()
