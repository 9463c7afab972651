"""What this process has: cores, memory, and whether it has forked."""
