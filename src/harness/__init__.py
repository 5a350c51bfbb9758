"""An incremental test harness: YAML manifests in, a doit task graph and verdicts out."""
