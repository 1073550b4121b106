apiVersion: 1
providers:
  - name: tilehalo
    type: file
    options:
      path: /etc/grafana/dashboards
