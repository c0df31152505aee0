"""What the roles agree on: messages, rows, the referee, and the ways a tick can travel."""
