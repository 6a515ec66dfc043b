"""Remote execution: a server on the device, and the client that drives it."""
