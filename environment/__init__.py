"""The environment role: tasks, planning on their models, and the host of the referee."""
