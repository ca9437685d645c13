"""Working days: crews with shifts get a route for each day."""
