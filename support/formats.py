"""What the compiler writes and the runtime reads, though neither imports the other."""

ARCHIVE_FORMAT = 1

INTERFACE_MARKER = b"stepwell-interface:"
"""In the code of a built function, this comes before its interface: JSON, and then a zero byte."""
