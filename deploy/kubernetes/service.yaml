apiVersion: v1
kind: Service
metadata:
  name: hookguard
spec:
  selector:
    app.kubernetes.io/name: hookguard
  ports:
    - {name: http, port: 80, targetPort: http}
