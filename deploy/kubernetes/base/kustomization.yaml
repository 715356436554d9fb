apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [worker.yaml, trainer.yaml]
labels:
  - pairs: { app.kubernetes.io/name: ringfence }
    includeSelectors: true
configMapGenerator:
  - name: ringfence-settings
    literals:
      - RINGFENCE_BOOTSTRAP_SERVERS=kafka:9092
      - RINGFENCE_GROUP_ID=ringfence
      - RINGFENCE_INPUT_TOPIC=inputs
      - RINGFENCE_STORE=s3://your-bucket/ringfence
