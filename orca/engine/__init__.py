"""Applies decisions to a World. It does no I/O, so it runs as well on a virtual clock as in a transaction."""
