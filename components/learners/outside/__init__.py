"""Classes from other libraries, and the user's own, named by import path."""
