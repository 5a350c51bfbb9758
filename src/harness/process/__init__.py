"""Child processes: commands and warm workers, their environment, time-outs and logs."""
