# SALV on PostgreSQL, with workers. Use it alone, or after label-studio.yml or cvat.yml, which set up those servers:
#   docker compose -f label-studio.yml -f postgres.yml up -d --scale salv-worker=3
# The variables are explained in docs/deployment.md.

x-salv: &salv
  image: ${SALV_IMAGE:-salv}
  # The image is built from the checkout. One of that name in a registry is someone else's.
  pull_policy: never
  restart: unless-stopped
  mem_limit: ${SALV_MEMORY:-8g}
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  env_file:
    - path: salv.env
      required: false
  environment:
    SALV_PASSWORD: ${SALV_PASSWORD:?a password for SALV}
    SALV_DATABASE_URL: postgresql://salv@salv-postgres/salv
    # Outside the URL, a password needs no escaping.
    PGPASSWORD: ${SALV_POSTGRES_PASSWORD:?a password for the database}
    LABEL_STUDIO_URL: ${LABEL_STUDIO_URL:-}
    LABEL_STUDIO_API_KEY: ${LABEL_STUDIO_API_KEY:-}
    CVAT_URL: ${CVAT_URL:-}
    CVAT_ACCESS_TOKEN: ${CVAT_ACCESS_TOKEN:-}
    SALV_LABEL_STUDIO_LINK_URL: ${SALV_LABEL_STUDIO_LINK_URL:-http://localhost:${LABEL_STUDIO_PORT:-8080}}
    SALV_CVAT_LINK_URL: ${SALV_CVAT_LINK_URL:-http://${CVAT_HOST:-localhost}:8080}
  extra_hosts: [host.docker.internal:host-gateway]
  volumes:
    - salv-home:/var/lib/salv
  networks:
    salv:
    salv-store:
  depends_on:
    salv-postgres:
      condition: service_healthy

x-worker: &worker
  <<: *salv
  command: [worker]
  # A worker has no port to ask.
  healthcheck:
    disable: true

services:
  salv:
    <<: *salv
    ports:
      - 127.0.0.1:${SALV_PORT:-9090}:9090

  salv-worker: *worker

  salv-gpu-worker:
    <<: *worker
    image: ${SALV_CUDA_IMAGE:-salv:cuda}
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            # `utility` brings nvidia-smi, without which SALV does not look for a GPU.
            - driver: nvidia
              count: 1
              capabilities: [gpu, compute, utility]

  salv-postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    mem_limit: 2g
    environment:
      POSTGRES_USER: salv
      POSTGRES_PASSWORD: ${SALV_POSTGRES_PASSWORD:?a password for the database}
    # By TCP, since the server that sets up a new database answers on its socket and then stops.
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=salv]
      interval: 5s
      start_period: 1m
    volumes:
      - salv-postgres:/var/lib/postgresql/data
    networks:
      salv-store:

networks:
  salv:
  salv-store:
    internal: true

volumes:
  salv-home:
  salv-postgres:
