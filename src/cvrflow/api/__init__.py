"""One function per command. Each imports what it needs when called."""
