"""Balancers change the ratio of sales in training rows."""
