"""What a task depends on: observing it, recording it, and checking whether it has changed."""
