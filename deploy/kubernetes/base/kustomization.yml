apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yml, service.yml, redis.yml, train.yml, ../../redis]
