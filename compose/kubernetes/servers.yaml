# Three servers that split the hash slots evenly. They need the EFA device plugin, nodes with huge
# pages and no limit on locked memory, a default storage class, the image in a registry of yours,
# and a password:
#
#   kubectl create secret generic stele --from-literal=password=...
apiVersion: v1
kind: Service
metadata:
  name: stele-server
spec:
  clusterIP: None
  # A proxy finds a restarted server without waiting for its first readiness probe.
  publishNotReadyAddresses: true
  selector:
    app: stele-server
  ports:
    - name: resp
      port: 6380
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stele-server
spec:
  serviceName: stele-server
  # Change SHARDS below, and STELE_SERVER in app.yaml, with it.
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: stele-server
  template:
    metadata:
      labels:
        app: stele-server
        stele-cache: stele
    spec:
      enableServiceLinks: false
      # A server saves a snapshot before it stops.
      terminationGracePeriodSeconds: 600
      securityContext:
        fsGroup: 65534
      # EFA traffic cannot leave an Availability Zone, so each pod joins the others in theirs.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels:
                  stele-cache: stele
      containers:
        - name: server
          image: stele:local
          command:
            - sh
            - -c
            - >-
              shard=${POD_NAME##*-};
              exec stele-server --port 6380 --bind 0.0.0.0
              --slots $((shard * 16384 / SHARDS))-$(((shard + 1) * 16384 / SHARDS - 1))
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: SHARDS
              value: "3"
            # Named outright, so that a pod which cannot register its arena fails, and says why.
            - name: STELE_FABRIC
              value: srd
            - name: STELE_MAXMEMORY
              value: 1gb
            - name: STELE_MAXMEMORY_POLICY
              value: allkeys-lru
            - name: STELE_DIR
              value: /data
            - name: STELE_SAVE
              value: 3600 1 300 100 60 10000
            - name: STELE_REQUIREPASS
              valueFrom: &password
                secretKeyRef:
                  name: stele
                  key: password
            - name: REDISCLI_AUTH
              valueFrom: *password
          ports:
            - name: resp
              containerPort: 6380
          volumeMounts:
            - name: data
              mountPath: /data
          resources:
            requests:
              cpu: "1"
            limits:
              # The arena. Change it with STELE_MAXMEMORY.
              hugepages-2Mi: 1Gi
              # The heap and the clients' buffers, and the arena too if it gets no huge pages.
              memory: 2560Mi
              vpc.amazonaws.com/efa: 1
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          readinessProbe:
            exec:
              command: [sh, -c, "redis-cli -p 6380 ping | grep -q PONG"]
            periodSeconds: 5
            timeoutSeconds: 3
          # Loading a snapshot, or being busy, must not cause a restart.
          livenessProbe:
            tcpSocket:
              port: resp
            initialDelaySeconds: 60
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            # Two snapshots: the last, and the one that is being written.
            storage: 4Gi
