"""Passes on Relay graphs."""
