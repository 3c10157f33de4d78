apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml

configMapGenerator:
  - name: hookguard
    files: [Caddyfile]

images:
  - name: hookguard
    newName: registry.example.com/hookguard
    newTag: "1"
