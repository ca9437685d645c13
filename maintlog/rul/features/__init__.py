"""What models see of the readings: operating conditions, useful sensors and summaries."""
