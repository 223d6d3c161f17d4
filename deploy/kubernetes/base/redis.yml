apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  selector: {app.kubernetes.io/name: redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: redis}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: redis}
  ingress:
    - from:
        - podSelector:
            matchLabels: {flowsieve/redis: client}
      ports:
        - {port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis}
spec:
  serviceName: redis
  selector:
    matchLabels: {app.kubernetes.io/name: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.4.7-alpine
          command: [redis-server, /etc/redis/redis.conf]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec:
              command:
                - sh
                - -c
                - redis-cli -p 6379 --user probe --pass '' --no-auth-warning ping | grep -q PONG
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            # Twice maxmemory, for the copy made while the append-only file is rewritten.
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/redis, readOnly: true}
            - {name: secrets, mountPath: /run/flowsieve, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: redis}}
        - name: secrets
          secret:
            secretName: flowsieve
            items:
              - {key: users.acl, path: users.acl}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
