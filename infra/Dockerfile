# From the repository's root: docker build --file infra/Dockerfile --tag cvrflow .
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/cvrflow && /opt/cvrflow/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres]'

FROM python:3.11-slim
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home cvrflow && install -d -o cvrflow -m 700 /state
COPY --from=build /opt/cvrflow /opt/cvrflow
# Prefect and MLflow also run from this image, so their telemetry is switched off here too.
ENV PATH=/opt/cvrflow/bin:$PATH CVRFLOW_HOME=/state/cvrflow NUMBA_CACHE_DIR=/state/numba \
    DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=""
USER cvrflow
WORKDIR /state
VOLUME /state
CMD ["cvrflow", "--help"]
