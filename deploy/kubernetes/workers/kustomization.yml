# Workers for the Redis stream. They share the service's /data, so its claim is ReadWriteMany.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [workers.yml]
patches:
  - target: {kind: PersistentVolumeClaim, name: flow-log}
    patch: |
      - {op: replace, path: /spec/accessModes, value: [ReadWriteMany]}
