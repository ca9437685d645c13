"""Shows how input files of any domain would be read."""
