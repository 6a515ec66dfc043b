"""The default schedules, computed from the target and the shapes of the stages."""
