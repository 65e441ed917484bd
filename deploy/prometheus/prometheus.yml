global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: nbstream
    static_configs:
      - targets: ["replica-1:9464", "replica-2:9464"]
