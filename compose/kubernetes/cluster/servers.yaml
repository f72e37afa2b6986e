# A cluster in place of ../servers.yaml, with the same needs: two shards with two copies each, and a
# spare. ../app.yaml works with it as it is.
#
#   kubectl exec stele-server-0 -- stele-cluster status
#
# Never force the deletion of a pod that may still be running: its successor would have its name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: stele-cluster
data:
  STELE_ETCD: >-
    http://stele-etcd-0.stele-etcd:2379
    http://stele-etcd-1.stele-etcd:2379
    http://stele-etcd-2.stele-etcd:2379
---
apiVersion: batch/v1
kind: Job
metadata:
  name: stele-create
spec:
  template:
    metadata:
      labels:
        app: stele-create
    spec:
      enableServiceLinks: false
      restartPolicy: OnFailure
      containers:
        - name: create
          image: stele:local
          command: [stele-cluster, create, --shards, "2", --copies, "2", --wait-seconds, "600"]
          envFrom:
            - configMapRef:
                name: stele-cluster
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stele-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: stele-server
---
apiVersion: v1
kind: Service
metadata:
  name: stele-server
spec:
  clusterIP: None
  # A proxy needs its seeds most while the cluster is mending, when no pod is ready.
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
  # To grow, raise it and run `stele-cluster rebalance`.
  replicas: 5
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
      # On SIGTERM a server hands over, and saves a snapshot.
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
        # Copies of a shard need different nodes.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app: stele-server
      containers:
        - name: server
          image: stele:local
          command: [stele-server, --port, "6380", --bind, 0.0.0.0]
          envFrom:
            - configMapRef:
                name: stele-cluster
          env:
            - name: STELE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: STELE_HOST_ID
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: STELE_ANNOUNCE
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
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
              valueFrom:
                secretKeyRef:
                  name: stele
                  key: password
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
          # No pod is ready until every shard has all its copies. So neither a rolling update nor
          # the draining of a node stops a server that holds the last one.
          readinessProbe:
            exec:
              command: [stele-cluster, status]
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 1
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
