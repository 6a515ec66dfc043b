"""The C sources that run a model without Python, and the code that writes them out."""
