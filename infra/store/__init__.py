"""What cvrflow keeps in its home."""
