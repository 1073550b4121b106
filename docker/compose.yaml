# Two replicas behind nginx, with Prometheus and Grafana. Every port is published on loopback only.
#   GRAFANA_PASSWORD=… docker compose -f docker/compose.yaml up --build
# TILEHALO_LEARN=true and TILEHALO_RECORD=/data/recordings pass through from the shell. Both store head motion.
name: tilehalo

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-replica: &replica
  <<: *confined
  build: {context: .., dockerfile: docker/Dockerfile, target: serve}
  restart: unless-stopped
  environment:
    TILEHALO_MODELS: /data/models
    TILEHALO_AUDIENCE: /data/audience
    TILEHALO_LEARN:
    TILEHALO_RECORD:
  cpus: 1
  mem_limit: 1g
  stop_grace_period: 30s

services:
  tilehalo-a:
    <<: *replica
    volumes: ["data:/data"]

  # Docker fills an empty volume from the image, and two containers that do so at once can fail (moby/moby#43068).
  tilehalo-b:
    <<: *replica
    volumes: ["data:/data:nocopy"]
    depends_on: [tilehalo-a]

  nginx:
    <<: *confined
    image: nginxinc/nginx-unprivileged:1.28-alpine
    restart: unless-stopped
    ports: ["127.0.0.1:8000:8080"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    depends_on:
      tilehalo-a: {condition: service_healthy}
      tilehalo-b: {condition: service_healthy}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD to the password for Grafana's admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tilehalo.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

  # Started only by name: docker compose run --rm train retrain …
  train:
    <<: *confined
    profiles: [train]
    build: {context: .., dockerfile: docker/Dockerfile, target: train}
    volumes: ["data:/data"]

volumes:
  data:
  grafana:
  prometheus:
