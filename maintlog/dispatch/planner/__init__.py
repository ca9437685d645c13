"""The learned planner, whose weights serve any network and crew."""
