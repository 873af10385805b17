"""Prefect flows: each reads as the story of its job."""

from cvrflow.infra.services.prefect_client import import_prefect

import_prefect()
