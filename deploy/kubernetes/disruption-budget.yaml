apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hookguard
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: hookguard
