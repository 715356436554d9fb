# One server with no backup, for a cluster that has no managed PostgreSQL.
# The Secret ringfence-secrets needs POSTGRES_PASSWORD.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  selector:
    matchLabels: &labels { app.kubernetes.io/name: ringfence, app.kubernetes.io/component: postgres }
  template:
    metadata:
      labels: *labels
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: postgres
          image: postgres:17.6
          env:
            - { name: POSTGRES_USER, value: ringfence }
            - { name: PGDATA, value: /var/lib/postgresql/data/ringfence }
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: { name: ringfence-secrets, key: POSTGRES_PASSWORD }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql/data }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
          ports:
            - { name: postgres, containerPort: 5432 }
          readinessProbe:
            exec:
              command: [pg_isready, --host, 127.0.0.1, --username, ringfence]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 50Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: ringfence, app.kubernetes.io/component: postgres }
  ports:
    - { name: postgres, port: 5432 }
