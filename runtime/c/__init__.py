"""The C sources that run a model without Python."""
