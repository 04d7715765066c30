"""Every model on inputs that nothing was tuned to."""
