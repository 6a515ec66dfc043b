"""Importers: from a model file to Relay."""
