# An application with the proxy as its sidecar (Kubernetes 1.29 or later). The application sees a
# plain Redis on 127.0.0.1:6379, with no password: only its own pod can reach that. Under stele-run,
# its connections there go through shared memory.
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
      volumes:
        - name: stele-run
          emptyDir: {}
      initContainers:
        # stele-run finds its library by the path between them, so the copy keeps the folders.
        - name: stele-run
          image: stele:local
          workingDir: /usr
          command: [cp, --parents, bin/stele-run, lib/stele/libstele-preload.so, /stele]
          volumeMounts:
            - name: stele-run
              mountPath: /stele
          securityContext: &unprivileged
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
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
          securityContext: *unprivileged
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
        # Put your application here. stele-run needs an image with glibc 2.34 or later; in any
        # other, such as Alpine, leave it out of the command.
        - name: app
          image: stele:local
          command: [/stele/bin/stele-run, redis-cli, -p, "6379", --stat]
          volumeMounts:
            - name: stele-run
              mountPath: /stele
              readOnly: true
