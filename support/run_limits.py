"""What compiled code refuses while it runs."""

LARGEST_SYMBOL = 2**31 - 1
"""The value of any one size symbol."""

RECURSION_DEPTH = 5_000
"""Calls of recursive functions that have not returned. Each takes a little of the stack."""
