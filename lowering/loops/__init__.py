"""From stages and their schedule to loop nests."""
