"""The tasks come from suites/. Ordinary `task_*` functions may go here too."""
