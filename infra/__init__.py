"""Input and output other than Prefect's and MLflow's."""
