"""The parts of fitting a model to a log: its parameters, their prior and their likelihood."""
