"""Searching for schedules: spaces, tuners, measurement, and the tuning of a whole model."""
