# Name your images here, and choose components. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flowsieve
resources: [base]

components: []
#  - workers
#  - gpu
#  - monitoring

images:
  - {name: flowsieve, newName: flowsieve, newTag: 0.1.0}
  - {name: flowsieve-train, newName: flowsieve-train, newTag: 0.1.0}
  - {name: flowsieve-gpu, newName: flowsieve-gpu, newTag: 0.1.0}
