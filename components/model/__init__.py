"""A recipe, how it is fitted, and the model that results."""
