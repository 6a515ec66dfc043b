"""Rewrites that stay within one level, one pass a file."""
