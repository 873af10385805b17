"""Events in MongoDB."""
