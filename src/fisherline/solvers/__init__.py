"""Pure functions from a summary or an objective to a rule and its diagnostics."""
