# Lets the Kubernetes manifests use the same redis.conf as Compose.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: redis
    files: [redis.conf]
