"""The page that `stepwell explain` writes."""
