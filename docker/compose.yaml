# One machine:  docker compose --profile single up --build
# A cluster:    docker compose --profile cluster up --build
# Both read BETAHAT_API_KEY and POSTGRES_PASSWORD from .env beside this file, as docs/operations.md shows.
# The S3 server takes S3_SECRET, or else that password.
name: betahat

x-settings: &settings
  BETAHAT_API_KEY: ${BETAHAT_API_KEY:?Set BETAHAT_API_KEY in docker/.env, such as to the output of openssl rand -hex 32}
  BETAHAT_DATABASE_URL: postgresql://betahat@postgres/betahat
  BETAHAT_DRAIN_SECONDS: 20
  PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in docker/.env}

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: betahat
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:-${POSTGRES_PASSWORD}}
  AWS_EC2_METADATA_DISABLED: "true"

x-cluster-settings: &cluster-settings
  <<: [*settings, *s3-keys]
  BETAHAT_DATABASE_URL: postgresql://betahat@cluster-postgres/betahat
  BETAHAT_STORAGE_URL: s3://betahat?endpoint_override=s3:8333&scheme=http&region=us-east-1
  BETAHAT_DASK_SCHEDULER: tcp://scheduler:8786

x-betahat: &betahat
  # Each service gets a tag of its own, since parallel builds of one tag collide. They share every layer.
  build: ..
  init: true
  restart: unless-stopped
  # Longer than BETAHAT_DRAIN_SECONDS, so that running jobs can finish or be handed back.
  stop_grace_period: 30s

x-without-http: &without-http
  healthcheck: {disable: true}

x-after-postgres: &after-postgres
  depends_on:
    postgres: {condition: service_healthy}

x-after-bucket: &after-bucket
  depends_on:
    cluster-postgres: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}

services:
  postgres: &postgres
    image: postgres:17
    profiles: [single]
    restart: unless-stopped
    environment:
      POSTGRES_USER: betahat
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=betahat]
      interval: 2s
      retries: 30

  api:
    <<: [*after-postgres, *betahat]
    profiles: [single]
    environment:
      <<: *settings
      BETAHAT_TRAINING_WORKERS: 0
    ports: ["8000:8000"]
    volumes: [files:/data]

  worker:
    <<: [*after-postgres, *betahat, *without-http]
    profiles: [single]
    command: [betahat, worker]
    environment: *settings
    volumes: [files:/data]

  # A database refers to its files, and the profiles keep those in different places.
  cluster-postgres:
    <<: *postgres
    profiles: [cluster]
    volumes: [cluster-database:/var/lib/postgresql/data]

  replica:
    <<: [*after-bucket, *betahat]
    profiles: [cluster]
    deploy: {replicas: 2}
    environment:
      <<: *cluster-settings
      BETAHAT_TRAINING_WORKERS: 0
    ports: ["8000-8001:8000"]

  cluster-worker:
    <<: [*after-bucket, *betahat, *without-http]
    profiles: [cluster]
    command: [betahat, worker]
    environment: *cluster-settings

  # It runs any code that it is sent. It publishes no port, and must never get one.
  scheduler:
    <<: [*betahat, *without-http]
    profiles: [cluster]
    command: [dask, scheduler, --no-dashboard, --dashboard-address, "127.0.0.1:0"]

  dask-worker:
    <<: [*betahat, *without-http]
    profiles: [cluster]
    deploy: {replicas: 2}
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard]
    environment:
      <<: *s3-keys
      MALLOC_MMAP_THRESHOLD_: "33554432"
      MALLOC_TRIM_THRESHOLD_: "268435456"

  s3:
    image: chrislusf/seaweedfs:4.18
    profiles: [cluster]
    restart: unless-stopped
    command: [server, -dir=/data, -s3, -ip.bind=0.0.0.0, -master.telemetry=false, -volume.max=0]
    environment: *s3-keys
    volumes: [objects:/data]

  bucket:
    <<: [*without-http, *betahat]
    profiles: [cluster]
    restart: on-failure
    depends_on: [s3]
    environment: *s3-keys
    command:
      - python
      - -c
      - >-
        from pyarrow.fs import S3FileSystem;
        S3FileSystem(endpoint_override='s3:8333', scheme='http', region='us-east-1',
        allow_bucket_creation=True).create_dir('betahat')

volumes:
  database:
  files:
  cluster-database:
  objects:
