"""The `pytest` kind. Start at `running`. What runs inside pytest is in `harness_hooks.pytest`."""
