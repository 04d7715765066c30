"""Rows over files that do not fit in memory, and over Dask collections."""
