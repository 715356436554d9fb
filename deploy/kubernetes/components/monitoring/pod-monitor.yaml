# Needs the Prometheus Operator, which names the job NAMESPACE/ringfence-worker.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: ringfence-worker
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ringfence
      app.kubernetes.io/component: worker
  podMetricsEndpoints:
    - port: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: ringfence-console
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ringfence
      app.kubernetes.io/component: console
  podMetricsEndpoints:
    - port: metrics
