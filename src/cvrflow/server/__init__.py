"""HTTP scoring."""
