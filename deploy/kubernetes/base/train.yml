# Suspended, so it runs only when asked: kubectl -n flowsieve create job NAME --from=cronjob/train
apiVersion: batch/v1
kind: CronJob
metadata: {name: train}
spec:
  suspend: true
  schedule: "@monthly"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      ttlSecondsAfterFinished: 604800
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: train
              image: flowsieve-train
              command: [retrain, "http://flowsieve:8000"]
              env:
                - {name: FLOWSIEVE_SECRETS_DIR, value: /run/flowsieve}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 5Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: secrets, mountPath: /run/flowsieve, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: secrets
              secret:
                secretName: flowsieve
                items:
                  - {key: flowsieve_analyst_token, path: flowsieve_analyst_token}
            - {name: tmp, emptyDir: {}}
