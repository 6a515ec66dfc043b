"""The `relay`, `te` and `tir` dialects, and what they share."""
