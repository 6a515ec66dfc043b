"""What is known of VTA: its configuration, its instruction format, and what instructions cost."""
