apiVersion: apps/v1
kind: Deployment
metadata: {name: flowsieve-worker}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: flowsieve-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: flowsieve-worker, flowsieve/redis: client}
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
      containers:
        - name: flowsieve
          image: flowsieve
          args: [worker, --port, "8000"]
          env:
            - {name: FLOWSIEVE_SECRETS_DIR, value: /run/flowsieve}
            - {name: FLOWSIEVE_LOG_FORMAT, value: json}
            - {name: FLOWSIEVE_EVE, value: "-"}
          ports:
            - {name: http, containerPort: 8000}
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
              - {key: flowsieve_metrics_token, path: flowsieve_metrics_token}
              - {key: flowsieve_redis, path: flowsieve_redis}
        - {name: data, persistentVolumeClaim: {claimName: flow-log}}
        - {name: tmp, emptyDir: {}}
