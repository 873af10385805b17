"""The local MongoDB, Prefect and MLflow servers."""
