"""Reading and looking after a prepared variant."""
