"""Files of stops, sets of instances and solutions."""
