"""Great Expectations checks of a snapshot."""
