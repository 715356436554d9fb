apiVersion: 1
providers:
  - name: Ringfence
    options:
      path: /dashboards
