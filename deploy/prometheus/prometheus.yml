# For the compose profile, where the service `exporter` runs `agentd export`.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: agentd # AgentdExporterDown looks for this name
    static_configs:
      - targets: ["exporter:9478"]
