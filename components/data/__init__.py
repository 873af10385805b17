"""From text columns to time-ordered arrays."""
