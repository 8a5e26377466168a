# SALV beside CVAT. This goes on top of CVAT's own file, in CVAT's folder:
#   docker compose -f docker-compose.yml -f cvat.yml up -d
# The variables are explained in docs/deployment.md.

# CVAT's webhooks pass through smokescreen, which blocks every private address that it is not told of.
x-calls-salv: &calls-salv
  image: cvat/server:${CVAT_VERSION:?the release that you run now, such as v2.54.1}
  environment:
    SMOKESCREEN_OPTS: --allow-address=${SALV_SUBNET:-10.213.90}.10:9090 ${SMOKESCREEN_OPTS:-}

services:
  # It sends the pings of `salv connect` and `salv doctor`.
  cvat_server:
    <<: *calls-salv
    labels:
      # With two networks to choose from, Traefik might take the one that it is not on.
      traefik.docker.network: ${COMPOSE_PROJECT_NAME}_cvat
    networks:
      salv:
        aliases: [cvat-server]

  cvat_worker_webhooks:
    <<: *calls-salv
    networks:
      salv:

  salv:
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
      # Not by way of Traefik, which answers only to the name in CVAT_HOST.
      CVAT_URL: ${CVAT_URL:?set it to http://cvat-server:8080}
      CVAT_ACCESS_TOKEN: ${CVAT_ACCESS_TOKEN:?a token that is not read-only}
      SALV_CVAT_LINK_URL: ${SALV_CVAT_LINK_URL:-http://${CVAT_HOST:-localhost}:8080}
    ports:
      - 127.0.0.1:${SALV_PORT:-9090}:9090
    volumes:
      - salv-home:/var/lib/salv
    networks:
      salv:
        ipv4_address: ${SALV_SUBNET:-10.213.90}.10
        # CVAT takes no webhook whose host name lacks a dot.
        aliases: [salv.internal]

networks:
  # A fixed address needs a stated subnet. SALV also stays off CVAT's network, where the database takes no password.
  salv:
    ipam:
      config:
        - subnet: ${SALV_SUBNET:-10.213.90}.0/24
          # Other containers get the upper half, so none can take SALV's address.
          ip_range: ${SALV_SUBNET:-10.213.90}.128/25

volumes:
  salv-home:
