"""The default schedules for a GPU."""
