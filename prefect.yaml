# The deployments. `cvrflow up` registers them, with the schedules of the config's [services] section in place of
# these. By hand: `prefect deploy --all`, on a server that has a process work pool called cvrflow.
name: cvrflow
pull: []  # workers have cvrflow installed

definitions:
  common: &common
    work_pool: {name: cvrflow}
    tags: [cvrflow]
    # A run that would overlap another of the same deployment is cancelled, not queued.
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}

deployments:
- <<: *common
  name: collect
  entrypoint: cvrflow.flows.deployments.collect
  schedules: [{slug: regular, cron: "*/15 * * * *", timezone: UTC}]

- <<: *common
  name: refit
  entrypoint: cvrflow.flows.deployments.refit
  schedules: [{slug: regular, cron: "20 * * * *", timezone: UTC}]

- <<: *common
  name: monitor
  entrypoint: cvrflow.flows.deployments.monitor
  schedules: [{slug: regular, cron: "10 * * * *", timezone: UTC}]

- <<: *common
  name: study
  entrypoint: cvrflow.flows.deployments.study
  schedules: [{slug: regular, cron: "30 2 * * *", timezone: UTC}]
  triggers:
  - type: event
    name: Study on drift
    expect: [cvrflow.drift.detected]
    match: {prefect.resource.id: "cvrflow.*"}
    parameters:
      dataset: "{{ event.payload.dataset }}"

- <<: *common
  name: promote
  entrypoint: cvrflow.flows.deployments.promote

- <<: *common
  name: rollback
  entrypoint: cvrflow.flows.deployments.rollback
