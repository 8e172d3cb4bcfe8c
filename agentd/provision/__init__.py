"""What sets a real network up: its file, its keys and its broker."""
