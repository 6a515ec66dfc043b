"""What `stepwell check` does: compare compiled code with the reference, and find the fault."""
