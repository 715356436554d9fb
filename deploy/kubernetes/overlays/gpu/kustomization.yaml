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
  - target: { kind: Deployment }
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/resources/limits
        value: { nvidia.com/gpu: 1, memory: 6Gi }
  - target: { kind: CronJob }
    patch: |
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/resources/limits
        value: { nvidia.com/gpu: 1, memory: 8Gi }
