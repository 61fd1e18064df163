# docker compose run --rm task
# Runs workspace/main.py, which leaves its results in workspace/output.
services:
  task:
    runtime: ${SANDBOX_RUNTIME:-agentsbx}
    image: ${SANDBOX_IMAGE:-python:3-slim}
    command: [python, main.py]
    working_dir: /workspace
    volumes:
      - ./workspace:/workspace
    environment:
      AGENTSBX_TIMEOUT: 2m
      AGENTSBX_SESSION: compose-example
    mem_limit: 256m
