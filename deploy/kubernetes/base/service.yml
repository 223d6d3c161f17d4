apiVersion: v1
kind: Service
metadata: {name: flowsieve}
spec:
  selector: {app.kubernetes.io/name: flowsieve}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: flow-log}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    # The default caps of the history (8 GiB) and the flow log (2 GiB), and some to spare.
    requests: {storage: 12Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: flowsieve}
spec:
  # More replicas need the claim for /data to be ReadWriteMany.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: flowsieve}
  template:
    metadata:
      labels: {app.kubernetes.io/name: flowsieve, flowsieve/redis: client}
    spec:
      automountServiceAccountToken: false
      # A Service named flowsieve would otherwise set FLOWSIEVE_PORT to a URL.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 40
      containers:
        - name: flowsieve
          image: flowsieve
          args: [serve]
          env:
            - {name: FLOWSIEVE_SECRETS_DIR, value: /run/flowsieve}
            - {name: FLOWSIEVE_LOG_FORMAT, value: json}
            - {name: FLOWSIEVE_EVE, value: "-"}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /run/flowsieve, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secrets
          secret:
            secretName: flowsieve
            items:
              - {key: flowsieve_analyst_token, path: flowsieve_analyst_token}
              - {key: flowsieve_sensor_token, path: flowsieve_sensor_token}
              - {key: flowsieve_metrics_token, path: flowsieve_metrics_token}
              - {key: flowsieve_redis, path: flowsieve_redis}
        - {name: data, persistentVolumeClaim: {claimName: flow-log}}
        - {name: tmp, emptyDir: {}}
