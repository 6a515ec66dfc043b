"""Tuning by templates, under the names of AutoTVM."""

__all__: list[str] = []
