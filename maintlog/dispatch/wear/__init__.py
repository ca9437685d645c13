"""How assets degrade: by a hidden chain with alerts, or as recorded lives."""
