"""Prefect flows: each reads as the story of its job."""
