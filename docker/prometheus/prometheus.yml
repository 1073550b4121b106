global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: tilehalo
    static_configs:
      - targets: ["tilehalo-a:8000", "tilehalo-b:8000"]
