# An etcd of three members, for the servers beside this file. Leave it out if you have one, but do
# not use that of Kubernetes itself. It has no password, and holds the cluster's secret, so it needs
# a network plugin that enforces the policy below.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stele-etcd
spec:
  podSelector:
    matchLabels:
      app: stele-etcd
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - key: app
                operator: In
                values: [stele-etcd, stele-server, stele-create]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stele-etcd
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: stele-etcd
---
apiVersion: v1
kind: Service
metadata:
  name: stele-etcd
spec:
  clusterIP: None
  # The members must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector:
    app: stele-etcd
  ports:
    - name: client
      port: 2379
    - name: peer
      port: 2380
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stele-etcd
spec:
  serviceName: stele-etcd
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: stele-etcd
  template:
    metadata:
      labels:
        app: stele-etcd
    spec:
      enableServiceLinks: false
      securityContext:
        fsGroup: 65534
        # etcd wants its folder to stay private.
        fsGroupChangePolicy: OnRootMismatch
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app: stele-etcd
      containers:
        - name: etcd
          # The Dockerfile's `etcd` target.
          image: stele-etcd:local
          command: [etcd, --pre-vote]
          env:
            - name: ETCD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: ETCD_DATA_DIR
              value: /data/etcd
            - name: ETCD_AUTO_COMPACTION_RETENTION
              value: 1h
            - name: ETCD_LISTEN_CLIENT_URLS
              value: http://0.0.0.0:2379
            - name: ETCD_ADVERTISE_CLIENT_URLS
              value: http://$(ETCD_NAME).stele-etcd:2379
            - name: ETCD_LISTEN_PEER_URLS
              value: http://0.0.0.0:2380
            - name: ETCD_INITIAL_ADVERTISE_PEER_URLS
              value: http://$(ETCD_NAME).stele-etcd:2380
            - name: ETCD_INITIAL_CLUSTER
              value: "stele-etcd-0=http://stele-etcd-0.stele-etcd:2380,\
                stele-etcd-1=http://stele-etcd-1.stele-etcd:2380,\
                stele-etcd-2=http://stele-etcd-2.stele-etcd:2380"
          ports:
            - name: client
              containerPort: 2379
          volumeMounts:
            - name: data
              mountPath: /data
          resources:
            requests:
              cpu: 100m
            limits:
              memory: 512Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          readinessProbe:
            httpGet:
              path: /health
              port: client
            timeoutSeconds: 5
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 4Gi
