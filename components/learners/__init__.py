"""Learners fit a predictor to encoded rows."""
