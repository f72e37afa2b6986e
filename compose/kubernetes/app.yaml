# An application with the proxy as its sidecar (Kubernetes 1.29 or later). The application sees a
# plain Redis on 127.0.0.1:6379, with no password: only its own pod can reach that.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 2
  selector:
    matchLabels:
      app: app
  template:
    metadata:
      labels:
        app: app
    spec:
      enableServiceLinks: false
      initContainers:
        - name: proxy
          image: stele:local
          restartPolicy: Always
          command: [stele-proxy, --port, "6379"]
          env:
            - name: STELE_SERVER
              value: >-
                stele-server-0.stele-server:6380
                stele-server-1.stele-server:6380
                stele-server-2.stele-server:6380
            - name: STELE_SERVER_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: stele
                  key: password
          resources:
            requests:
              cpu: 500m
            limits:
              memory: 1Gi
              vpc.amazonaws.com/efa: 1
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          # INFO stele answers while the servers are down, which must not take the application down.
          startupProbe:
            exec: &answers
              command: [sh, -c, "redis-cli -p 6379 info stele | grep -q ^fabric:"]
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 60
          livenessProbe:
            exec: *answers
            timeoutSeconds: 3
      containers:
        # Put your application here.
        - name: app
          image: stele:local
          command: [redis-cli, -p, "6379", --stat]
