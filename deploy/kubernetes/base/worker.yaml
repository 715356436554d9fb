apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringfence-worker
spec:
  # No `replicas`: applying it again would undo the autoscaler's choice.
  selector:
    matchLabels: { app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/component: worker }
    spec:
      # A batch in hand may take a whole delivery timeout to finish.
      terminationGracePeriodSeconds: 75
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
          args: [worker]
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
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 2Gi }
          ports:
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /livez, port: metrics }
            periodSeconds: 5
            failureThreshold: 36
          livenessProbe:
            httpGet: { path: /livez, port: metrics }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
