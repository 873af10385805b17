"""A random forest that splits categories into two sets."""
