"""What `plan` makes: work orders, their reasons, and what it keeps between plans."""
