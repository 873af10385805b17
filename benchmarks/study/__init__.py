"""Paper 1's study: its speed, what racing costs in accuracy, and what orchestration costs in time."""
