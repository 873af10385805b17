"""Metrics and tests."""
