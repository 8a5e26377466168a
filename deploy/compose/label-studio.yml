# SALV beside Label Studio. This takes the place of your `docker run` line, on the same data folder.
# The variables are explained in docs/deployment.md.
services:
  label-studio:
    image: heartexlabs/label-studio:${LABEL_STUDIO_VERSION:?the release that you run now}
    restart: unless-stopped
    mem_limit: ${LABEL_STUDIO_MEMORY:-4g}
    environment:
      # With either guard on, it refuses SALV's private address.
      ML_BLOCK_LOCAL_IP: "false"
      SSRF_PROTECTION_ENABLED: "false"
    ports:
      - 127.0.0.1:${LABEL_STUDIO_PORT:-8080}:8080
    volumes:
      - type: bind
        source: ${LABEL_STUDIO_DATA:?the data folder of Label Studio}
        target: /label-studio/data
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
      LABEL_STUDIO_URL: ${LABEL_STUDIO_URL:?set it to http://label-studio:8080}
      LABEL_STUDIO_API_KEY: ${LABEL_STUDIO_API_KEY:?a token from Account & Settings}
      SALV_LABEL_STUDIO_LINK_URL: ${SALV_LABEL_STUDIO_LINK_URL:-http://localhost:${LABEL_STUDIO_PORT:-8080}}
    ports:
      - 127.0.0.1:${SALV_PORT:-9090}:9090
    volumes:
      - salv-home:/var/lib/salv
    networks:
      salv:
        # Label Studio takes no webhook whose host name lacks a dot.
        aliases: [salv.internal]

networks:
  salv:

volumes:
  salv-home:
