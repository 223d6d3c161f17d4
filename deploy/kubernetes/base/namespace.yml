apiVersion: v1
kind: Namespace
metadata:
  name: flowsieve
  labels: {pod-security.kubernetes.io/enforce: restricted}
