"""What is tuned."""

__all__: list[str] = []
