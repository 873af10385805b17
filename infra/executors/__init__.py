"""Where fits run: in local processes, or on a Dask cluster."""
