# An application with the proxy as its sidecar (Kubernetes 1.29 or later). The application sees a
# plain Redis on 127.0.0.1:6379, with no password: only its own pod can reach that.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 2
  # A pod has its EFA device to itself, so a new one can start only when an old one has gone.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  selector:
    matchLabels:
      app: app
  template:
    metadata:
      labels:
        app: app
        stele-cache: stele
    spec:
      enableServiceLinks: false
      # EFA traffic cannot leave an Availability Zone, so each pod joins the others in theirs.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels:
                  stele-cache: stele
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
            # Named outright, so that a pod which cannot use its device fails, and says why.
            - name: STELE_FABRIC
              value: srd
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
