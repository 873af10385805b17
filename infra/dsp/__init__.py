"""Sampling a demand-side platform, and simulating one."""
