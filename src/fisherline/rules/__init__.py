"""Fitted, immutable predictors made of plain arrays."""
