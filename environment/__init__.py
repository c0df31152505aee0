"""The environment role: the tasks, the loop that plays a batch, and the process around it."""
