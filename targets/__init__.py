"""What is known of a machine."""
