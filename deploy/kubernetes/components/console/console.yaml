# The Secret ringfence-secrets needs RINGFENCE_DATABASE_URL, and a way to sign in.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringfence-console
spec:
  # One process holds the ranking in memory, and the state of a sign-in that is under way.
  replicas: 1
  selector:
    matchLabels: &labels { app.kubernetes.io/name: ringfence, app.kubernetes.io/component: console }
  template:
    metadata:
      labels: *labels
    spec:
      # Kubernetes would set RINGFENCE_CONSOLE_PORT for the Service below.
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
          args: [console]
          env:
            - { name: RINGFENCE_CONSOLE_HOST, value: 0.0.0.0 }
            - { name: RINGFENCE_DEVICE, value: cpu }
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
            limits: { memory: 8Gi }
          ports:
            - { name: http, containerPort: 8464 }
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /livez, port: metrics }
            periodSeconds: 5
            failureThreshold: 36
          livenessProbe:
            httpGet: { path: /livez, port: metrics }
            timeoutSeconds: 5
          # Not /readyz: with its database away, the console should still be there to say so.
          readinessProbe:
            tcpSocket: { port: http }
---
apiVersion: v1
kind: Service
metadata:
  name: ringfence-console
spec:
  selector: { app.kubernetes.io/name: ringfence, app.kubernetes.io/component: console }
  ports:
    - { name: http, port: 80, targetPort: http }
