# Put RECENGINE_API_KEY, POSTGRES_PASSWORD and REDIS_PASSWORD in .env; `openssl rand -hex 24` makes each.
# Any other RECENGINE_* or AWS_* setting in .env reaches the API and the workers.
name: recengine

x-recengine: &recengine
  build: .
  init: true
  restart: unless-stopped
  env_file:
    - { path: .env, required: false }
  environment:
    RECENGINE_API_KEY: ${RECENGINE_API_KEY:?set it in .env}
    RECENGINE_DATABASE_URL: postgresql://recengine:${POSTGRES_PASSWORD:?set it in .env}@postgres/recengine
    RECENGINE_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  volumes:
    - data:/data
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

services:
  api:
    <<: *recengine
    command: [serve, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/ready')"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *recengine
    command: [worker]
    shm_size: 4gb
    healthcheck:
      test: [CMD, recengine, worker, --check]
      interval: 60s
      start_period: 60s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: recengine
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, recengine]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    # It only wakes workers, so it stores nothing.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

volumes:
  data:
  postgres:
