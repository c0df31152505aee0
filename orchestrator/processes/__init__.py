"""How roles are started, watched and ended as processes."""
