"""`python -m nnplay` is the `nnplay` command."""

from ._tools import main

main()
