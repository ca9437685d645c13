"""The 2-opt environment, its instances and its moves."""
