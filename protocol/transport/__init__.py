"""How the protocol travels: ZeroMQ connections, both ends of them, keys and recording."""
