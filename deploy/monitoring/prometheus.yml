global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  # One job for each stream: the rules and the dashboard group by it.
  - job_name: ringfence
    dns_sd_configs:
      - { names: [worker], type: A, port: 9464 }
      - { names: [console], type: A, port: 9464 }
