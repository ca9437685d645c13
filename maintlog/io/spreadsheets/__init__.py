"""Tables as people save them: reading cells, numbers and dates, and writing results."""
