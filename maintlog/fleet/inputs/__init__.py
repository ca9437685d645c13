"""What a planner gives: past lives, sites, crews, and the state of each asset now."""
