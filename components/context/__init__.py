"""Columns derived from time, look-up tables and history."""
