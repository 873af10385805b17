"""The command line. A command parses, makes one call to the API, and prints."""
