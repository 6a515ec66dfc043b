"""What the compiler writes and the runtime reads, though neither imports the other."""

ARCHIVE_FORMAT = 2
"""Version 1, which is still read, had one file of code, and a SHA-256 of its parameters."""

INTERFACE_MARKER = b"stepwell-interface:"
"""In the code of a built function, this comes before its interface: JSON, and then a zero byte."""

SLOT_WORDS = 2
"""A slot is an address and a capacity, in a buffer of i64. Zeros are an empty one."""
