"""The VTA machine, and the runtime API through which compiled code drives it."""
