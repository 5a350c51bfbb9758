"""doit's entry point. The tasks come from suites/; ordinary task_* functions may be added here."""
