# A team's set-up: Prefect, MLflow on PostgreSQL and MongoDB as servers of their own, a worker, and the scoring server.
# PROJECT is the folder that holds cvrflow.toml. The secrets go into addresses, so use letters and digits only.
#   export PROJECT=$PWD PASSWORD=... STORE_PASSWORD=... TOKEN=...     each from `openssl rand -hex 16`
#   docker compose --file infra/compose.yaml up --build --detach
name: cvrflow

x-cvrflow: &cvrflow
  build: {context: .., dockerfile: infra/Dockerfile}
  init: true
  restart: unless-stopped

x-mlflow-client: &mlflow-client
  CVRFLOW_CONFIG: /project/cvrflow.toml
  MLFLOW_TRACKING_URI: http://mlflow:5000
  MLFLOW_TRACKING_USERNAME: cvrflow
  MLFLOW_TRACKING_PASSWORD: ${PASSWORD:?}

x-patience: &patience {interval: 5s, retries: 60}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${STORE_PASSWORD:?}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {<<: *patience, test: [CMD, pg_isready, --host=127.0.0.1]}

  mongo:
    image: mongo:8
    restart: unless-stopped
    environment:
      MONGO_INITDB_ROOT_USERNAME: cvrflow
      MONGO_INITDB_ROOT_PASSWORD: ${STORE_PASSWORD:?}
    volumes: [mongo:/data/db]
    healthcheck: {<<: *patience, test: [CMD, mongosh, --host=mongo, --quiet, --eval, "db.runCommand('ping')"]}

  prefect:
    <<: *cvrflow
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_HOME: /state/prefect
      PREFECT_SERVER_API_AUTH_STRING: cvrflow:${PASSWORD:?}
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /state/ui
    ports: ["127.0.0.1:4200:4200"]
    volumes: [prefect:/state]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]

  mlflow:
    <<: *cvrflow
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 1 --app-name basic-auth
      --artifacts-destination /state/artifacts --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow:${STORE_PASSWORD:?}@postgres:5432/mlflow
      MLFLOW_AUTH_CONFIG_PATH: /state/auth.ini
      MLFLOW_AUTH_ADMIN_USERNAME: cvrflow
      MLFLOW_AUTH_ADMIN_PASSWORD: ${PASSWORD:?}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${STORE_PASSWORD:?}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_ENABLE_AI_GATEWAY: "false"
    ports: ["127.0.0.1:5000:5000"]
    volumes: [mlflow:/state]
    configs: [{source: mlflow-auth, target: /state/auth.ini}]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  worker:
    <<: *cvrflow
    command: cvrflow up --foreground
    environment:
      <<: *mlflow-client
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: cvrflow:${PASSWORD:?}
      CVRFLOW_MONGO_URI: mongodb://cvrflow:${STORE_PASSWORD:?}@mongo:27017
      CVRFLOW_DSP_TOKEN: ${CVRFLOW_DSP_TOKEN:-}
    volumes: ["worker:/state", "${PROJECT:?}:/project:ro"]
    stop_grace_period: 60s
    depends_on:
      mlflow: {condition: service_healthy}
      mongo: {condition: service_healthy}
      prefect: {condition: service_healthy}

  serve:
    <<: *cvrflow
    command: cvrflow serve --host 0.0.0.0 --port 8000
    environment:
      <<: *mlflow-client
      CVRFLOW_SERVE_TOKEN: ${TOKEN:?}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["serve:/state", "${PROJECT:?}:/project:ro"]
    depends_on: {mlflow: {condition: service_healthy}}

configs:
  mlflow-auth:
    # Without the cache, every request pays for a password hash.
    content: |
      [mlflow]
      default_permission = NO_PERMISSIONS
      database_uri = sqlite:///accounts.db
      auth_cache_ttl_seconds = 60

volumes: {postgres: {}, mongo: {}, prefect: {}, mlflow: {}, worker: {}, serve: {}}
