# labrack for a lab: `docker compose up --detach --wait`. See docs/hosting/deploy.md.
name: labrack

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-ours: &ours
  <<: *service
  init: true
  # Built here, so an image of the same name in a registry is somebody else's.
  pull_policy: never

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile
  args:
    BASE: ${BASE_IMAGE:-debian:bookworm-slim}

x-settings: &settings ${LABRACK_CONFIG:-./deploy/labrack.yaml}:/etc/labrack.yaml:ro

x-server: &server
  <<: *ours
  environment:
    LABRACK_CONFIG: /etc/labrack.yaml
  # The gateway's own volumes are mounted on these folders of `data`. With nothing mounted there in
  # a server too, it could move them aside and leave keys of its own.
  tmpfs:
    - /data/keys:ro,size=4k
    - /data/audit:ro,size=4k
    - /data/gateway:ro,size=4k

# What bubblewrap needs to make namespaces and mount /proc in them. It needs no capability.
x-starts-boxes: &starts-boxes
  <<: *server
  pids_limit: 10000
  # Users' code runs here, and the gateway must get the CPU first.
  cpu_shares: 512
  security_opt:
    - no-new-privileges:true
    - seccomp=deploy/seccomp.json
    - systempaths=unconfined
    - apparmor=unconfined

services:
  gateway:
    <<: *ours
    image: ${IMAGE_PREFIX:-labrack-}gateway
    build: {<<: *build, target: gateway}
    # Code calls tools through the gateway that relayed it, and replicas share the name `gateway`.
    command: [sh, -c, "LABRACK_INNER_URL=http://$$HOSTNAME:8000 exec labrack-gateway"]
    read_only: true
    ports: ["${GATEWAY_ADDRESS:-127.0.0.1:8000}:8000"]
    env_file: [{path: deploy/gateway.env, required: false}]
    environment:
      LABRACK_CONFIG: /etc/labrack.yaml
      LABRACK_PUBLIC_URL: ${LABRACK_PUBLIC_URL:-http://127.0.0.1:8000}
      LABRACK_OIDC_ISSUER: ${LABRACK_OIDC_ISSUER:-}
      LABRACK_OIDC_METADATA_URL: ${LABRACK_OIDC_METADATA_URL:-}
      LABRACK_REDIS_URL: unix:///run/redis/socket
      LABRACK_SERVERS: >-
        {"research": "http://research:8000/mcp",
        "hpc": "http://hpc:8000/mcp",
        "sandbox": "http://sandbox:8000/mcp"}
    tmpfs: [/tmp]
    volumes:
      - *settings
      - data:/data
      - keys:/data/keys
      - audit:/data/audit
      - gateway:/data/gateway
      - redis-socket:/run/redis
    networks: [default, sandbox]
    depends_on:
      redis: {condition: service_started}

  research:
    <<: *server
    image: ${IMAGE_PREFIX:-labrack-}research
    build: {<<: *build, target: research}
    env_file: [{path: deploy/research.env, required: false}]
    environment:
      LABRACK_CONFIG: /etc/labrack.yaml
      LABRACK_SEARXNG_URL: ${LABRACK_SEARXNG_URL:-}
    volumes: [*settings, "data:/data", "research-home:/home/labrack"]

  hpc:
    <<: *starts-boxes
    image: ${IMAGE_PREFIX:-labrack-}hpc
    build: {<<: *build, target: hpc}
    env_file: [{path: deploy/hpc.env, required: false}]
    volumes: [*settings, "data:/data", "hpc-home:/home/labrack"]
    mem_limit: ${HPC_MEMORY:-32g}

  sandbox:
    <<: *starts-boxes
    image: ${IMAGE_PREFIX:-labrack-}sandbox
    build: {<<: *build, target: sandbox}
    volumes: [*settings, "data:/data"]
    networks: [sandbox]
    # Or the engine might pass questions about other names to the host's resolver.
    dns: [127.0.0.1]
    mem_limit: ${SANDBOX_MEMORY:-16g}

  redis:
    <<: *ours
    image: ${IMAGE_PREFIX:-labrack-}redis
    build: {<<: *build, target: redis}
    read_only: true
    network_mode: none
    volumes: ["redis:/data", "redis-socket:/run/redis"]

  proxy:
    <<: *service
    profiles: [tls, keycloak]
    image: ${CADDY_IMAGE:-caddy:2.11}
    command:
      - sh
      - -c
      - ": $${LABRACK_PUBLIC_URL:?set it in .env}; exec caddy run --config /etc/caddy/Caddyfile"
    read_only: true
    cap_add: [NET_BIND_SERVICE]
    ports: ["80:80", "443:443"]
    environment:
      LABRACK_PUBLIC_URL: ${LABRACK_PUBLIC_URL:-}
      TLS: ${TLS:-internal}
      XDG_CONFIG_HOME: /data
      XDG_DATA_HOME: /data
    volumes: ["./deploy/caddy:/etc/caddy:ro", "certificates:/data"]

  keycloak:
    <<: *service
    profiles: [keycloak]
    image: ${KEYCLOAK_IMAGE:-keycloak/keycloak:26.7.3}
    entrypoint: [bash, /labrack/start-keycloak]
    env_file: [{path: deploy/keycloak.env, required: false}]
    environment:
      LABRACK_PUBLIC_URL: ${LABRACK_PUBLIC_URL:-}
      KC_HOSTNAME: ${LABRACK_PUBLIC_URL:-}/auth
      KC_HOSTNAME_BACKCHANNEL_DYNAMIC: "true"
      KC_HTTP_RELATIVE_PATH: /auth
      KC_HTTP_ENABLED: "true"
      KC_PROXY_HEADERS: xforwarded
      KC_CACHE: local
    volumes:
      - keycloak:/opt/keycloak/data
      - ./deploy/keycloak:/opt/keycloak/data/import:ro
      - ./deploy/start-keycloak:/labrack/start-keycloak:ro
      - ./deploy/answers:/labrack/answers:ro
    mem_limit: 2g
    healthcheck:
      test: [CMD, bash, /labrack/answers, "8080", /auth/realms/labrack]
      interval: 5s
      start_period: 5m

  searxng:
    <<: *service
    profiles: [searxng]
    image: ${SEARXNG_IMAGE:-searxng/searxng:2026.11.21-c6ee3e9fd}
    user: "977:977"
    # The secret signs only links in its own pages, so a new one at each start loses nothing.
    entrypoint:
      - sh
      - -c
      - SEARXNG_SECRET=$$(head -c 24 /dev/urandom | base64) exec /usr/local/searxng/entrypoint.sh
    volumes: ["./deploy/searxng/settings.yml:/etc/searxng/settings.yml:ro"]

networks:
  sandbox:
    internal: true
    # The bridge gets no address, so the host's own services are out of reach too.
    driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}

volumes:
  data:
  keys:
  audit:
  gateway:
  redis:
  redis-socket:
  research-home:
  hpc-home:
  certificates:
  keycloak:
