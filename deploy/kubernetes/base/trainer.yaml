apiVersion: batch/v1
kind: CronJob
metadata:
  name: ringfence-trainer
spec:
  schedule: 0 3 * * *
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 14400
      backoffLimit: 3
      podFailurePolicy:
        rules:
          # A refused refit would only be refused again.
          - action: FailJob
            onExitCodes: { operator: In, values: [3] }
      template:
        metadata:
          labels: { app.kubernetes.io/component: trainer }
        spec:
          restartPolicy: Never
          # Kubernetes would set RINGFENCE_* variables for a service of that name.
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: { type: RuntimeDefault }
          volumes:
            - { name: tmp, emptyDir: {} }
          containers:
            - name: ringfence
              image: ringfence:cpu
              args: [train]
              envFrom:
                - configMapRef: { name: ringfence-settings }
                - secretRef: { name: ringfence-secrets, optional: true }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: tmp, mountPath: /tmp }
              resources:
                requests: { cpu: "1", memory: 2Gi }
                limits: { memory: 4Gi }
