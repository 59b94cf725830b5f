global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each fleet of workers. The alerts expect its name to begin with `stream-cluster`.
  - job_name: stream-cluster
    static_configs:
      - targets: ["worker:8080"]
