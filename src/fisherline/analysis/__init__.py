"""Metrics and the tables that explain a model."""
