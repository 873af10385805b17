"""Fixtures for real servers and a real browser."""
