name: hookguard

services:
  hookguard:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: hookguard
    restart: unless-stopped
    # An exit waits up to `timeout` plus 5 s for attempts in flight.
    stop_grace_period: 75s
    environment:
      DOMAIN: ${DOMAIN:-localhost}
      REDIS_URL: redis://redis:6379
      N8N_API_KEY: ${N8N_API_KEY:-}
      HOOKGUARD_FOLLOW: ${N8N_API_KEY:+import follow}
      CONSOLE_PASSWORD_HASH: ${CONSOLE_PASSWORD_HASH:?set it to the output of caddy hash-password}
    ports:
      - "80:80"
      - "443:443"
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - caddy:/data
    read_only: true
    cap_drop: [ALL]
    sysctls:
      net.ipv4.ip_unprivileged_port_start: 0
    networks: [default, store]
    # Also the order of stopping: these two outlast the attempts in flight.
    depends_on:
      redis:
        condition: service_healthy
      n8n:
        condition: service_started

  n8n:
    image: docker.n8n.io/n8nio/n8n:2.41.1
    restart: unless-stopped
    environment:
      WEBHOOK_URL: https://${DOMAIN:-localhost}/
      N8N_PROXY_HOPS: "1"
    # The editor stays on loopback: whoever opens a new n8n first becomes its owner.
    ports:
      - "127.0.0.1:5678:5678"
    volumes:
      - n8n:/home/node/.n8n

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      retries: 24
    volumes:
      - redis:/data
    networks: [store]

networks:
  # Keeps Redis out of the workflows' reach.
  store:
    internal: true

volumes:
  caddy:
  n8n:
  redis:
