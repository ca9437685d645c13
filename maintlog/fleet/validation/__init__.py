"""What the planner and simple rules would have cost on a fleet's history."""
