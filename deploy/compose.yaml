# A farm on one machine. It needs the files that README.md lists, in secrets/.
name: kiln

x-kiln: &kiln
  image: kiln:0.2.0
  restart: unless-stopped
  cap_drop: [ALL]

services:
  kilnd:
    <<: *kiln
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: >-
      kilnd --listen 0.0.0.0:7878 --tokens /run/secrets/tokens
      --tls-cert /run/secrets/cert --tls-key /run/secrets/key
    environment:
      KILN_CACHE_SIZE: 100GiB
    ports: ["7878:7878"]
    secrets: [cert, key, tokens]
    volumes: ["cache:/var/cache/kiln"]

  worker:
    <<: *kiln
    # kilnd builds the image: two builds of one tag at once collide.
    pull_policy: never
    environment:
      KILN_SERVER: https://kilnd:7878
      KILN_CA: /run/secrets/cert
      KILN_TOKEN: ${WORKER_TOKEN:?set it to the worker token in secrets/tokens}
    secrets: [cert]
    depends_on: [kilnd]
    # A worker finishes its jobs before it exits.
    stop_grace_period: 10m

secrets:
  cert: { file: secrets/cert.pem }
  key: { file: secrets/key.pem }
  tokens: { file: secrets/tokens }

volumes:
  cache:
