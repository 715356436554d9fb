apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../production]
images:
  - { name: ringfence, newTag: cuda }
configMapGenerator:
  - name: ringfence-settings
    behavior: merge
    literals: [RINGFENCE_DEVICE=cuda]
patches:
  - target: { kind: Deployment, name: ringfence-worker }
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/resources/limits
        value: { nvidia.com/gpu: 1, memory: 6Gi }
      # A new pod may need the GPU of the one that it replaces.
      - op: add
        path: /spec/strategy
        value: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } }
  - target: { kind: CronJob }
    patch: |
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/resources/limits
        value: { nvidia.com/gpu: 1, memory: 8Gi }
