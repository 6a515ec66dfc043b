"""The `stepwell` and `stepwell-opt` commands."""
