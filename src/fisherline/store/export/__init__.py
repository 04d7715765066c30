"""A schema and its rules as a program for another runtime.

`features` and `scores` do the mathematics once, in the few operations of a `Program`; `sql` and `graph` spell those.
"""
