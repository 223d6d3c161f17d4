# One GPU for each service and worker. List it after workers.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: any}
      spec:
        template:
          spec:
            containers:
              - name: flowsieve
                image: flowsieve-gpu
                env:
                  - {name: FLOWSIEVE_DEVICE, value: cuda}
                resources:
                  limits: {nvidia.com/gpu: 1, memory: 4Gi}
