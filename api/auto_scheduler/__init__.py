"""Search for a schedule with no template, from the definition alone."""

__all__: list[str] = []
