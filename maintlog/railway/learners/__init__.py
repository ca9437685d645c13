"""Model-free learners for a track."""
