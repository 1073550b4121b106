# The scrape job for docker/kubernetes. Prometheus needs the Secret's key as a file, and leave to list pods.
scrape_configs:
  - job_name: tilehalo
    authorization:
      credentials_file: /etc/tilehalo/api-key
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - {role: pod, label: app.kubernetes.io/name=tilehalo}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_phase], regex: Running, action: keep}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: instance}
