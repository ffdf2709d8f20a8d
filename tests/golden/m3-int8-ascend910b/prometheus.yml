---
# Rendered by m3deploy. List this file under scrape_config_files, or give it to --config.file.
# The engines listen on loopback, so only a Prometheus on their own node reaches them.
scrape_configs:
  - job_name: "m3deploy-m3-int8-ascend910b"
    static_configs:
      - targets: ["127.0.0.1:8000"]
        labels: {"deployment": "m3-int8-ascend910b", "pool": "main", "replica": "node-1:0"}
