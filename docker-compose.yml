# A testbed for the network greenhouse, written by `agentd compose`.
#
#   docker compose up -d                          start it
#   docker compose run --rm tail                  follow the reports (or: top)
#   docker compose run --rm attack AGENT KIND     turn an agent bad, or good again with `off`
name: agentd-greenhouse

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: json-file, options: {max-size: 5m}}

x-agentd: &agentd
  <<: *confined
  image: agentd-mqtt:local
  pull_policy: never
  depends_on: {broker: {condition: service_healthy}}
  volumes: [{"type": "bind", "source": "./agentd/examples/greenhouse.toml", "target": "/network/greenhouse.toml", "read_only": true}]

x-agent: &agent
  <<: *agentd
  restart: unless-stopped
  entrypoint: ["agentd", "run", "/network/greenhouse.toml", "--broker", "mqtt://broker", "--testbed"]
  environment: {AGENTD_HEARTBEAT_FILE: /tmp/heartbeat}
  # The daemon makes this file anew in every round in which it has a broker.
  healthcheck: {test: [CMD, rm, /tmp/heartbeat], interval: 5s, retries: 3}

services:
  broker:
    <<: *confined
    image: ${MOSQUITTO_IMAGE:-eclipse-mosquitto:2}
    user: "1883:1883"
    restart: unless-stopped
    entrypoint: [sh, -c, 'echo "$$CONFIG" > /tmp/conf && exec mosquitto -c /tmp/conf']
    environment:
      CONFIG: |
        listener 1883
        allow_anonymous true
        set_tcp_nodelay true
        max_packet_size 1049600
        connection_messages false
    ports: ["127.0.0.1:${MQTT_PORT:-18830}:1883"]
    healthcheck: {test: [CMD, mosquitto_pub, -t, health, -n], interval: 3s, retries: 10}

  agent-north-1:
    <<: *agent
    command: ["north-1"]
    build:  # for all the services
      context: "."
      dockerfile: deploy/Dockerfile
      args: [PYTHON_IMAGE]
  agent-north-2:
    <<: *agent
    command: ["north-2"]
  agent-north-3:
    <<: *agent
    command: ["north-3"]
  agent-north-4:
    <<: *agent
    command: ["north-4"]
  agent-north-5:
    <<: *agent
    command: ["north-5", "--attack", "offset:value=6"]
  agent-south-1:
    <<: *agent
    command: ["south-1"]
  agent-south-2:
    <<: *agent
    command: ["south-2"]
  agent-south-3:
    <<: *agent
    command: ["south-3"]
  agent-south-4:
    <<: *agent
    command: ["south-4"]
  agent-south-5:
    <<: *agent
    command: ["south-5", "--attack", "gaussian"]

  tail:
    <<: *agentd
    profiles: [tools]
    entrypoint: ["agentd", "tail", "/network/greenhouse.toml", "--broker", "mqtt://broker", "--testbed"]
  top:
    <<: *agentd
    profiles: [tools]
    entrypoint: ["agentd", "top", "/network/greenhouse.toml", "--broker", "mqtt://broker", "--testbed"]
  attack:
    <<: *agentd
    profiles: [tools]
    entrypoint: ["agentd", "attack", "/network/greenhouse.toml", "--broker", "mqtt://broker"]

  exporter:
    <<: *agentd
    profiles: [monitoring]
    entrypoint: ["agentd", "export", "/network/greenhouse.toml", "--broker", "mqtt://broker", "--testbed"]
    command: [--prometheus, "9478", --listen, 0.0.0.0]
    ports: ["127.0.0.1:${EXPORTER_PORT:-9478}:9478"]

  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus}
    profiles: [monitoring]
    volumes: [{"type": "bind", "source": "./deploy/prometheus", "target": "/etc/prometheus", "read_only": true}]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
