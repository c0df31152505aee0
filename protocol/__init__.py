"""What the roles agree on: messages, their rows, the rules, the referee and one tick."""
