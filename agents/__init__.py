"""Students, teachers and experts. None of them knows a task."""
