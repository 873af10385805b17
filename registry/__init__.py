"""MLflow: tracking of studies and the registry of champions."""
