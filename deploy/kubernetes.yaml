# `orca run` in a namespace of its own, where it makes a Job for each run. See docs/kubernetes.md.
# Set the image at the end, and make the Secret `orca`, with ORCA_DATABASE_URL.
apiVersion: v1
kind: Namespace
metadata:
  name: orca
  labels:
    # Whoever can make Jobs could otherwise make privileged pods.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: orca
  namespace: orca
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: orca
  namespace: orca
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, delete]
  # To say why a run doesn't start.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: orca
  namespace: orca
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: orca
subjects:
  - kind: ServiceAccount
    name: orca
    namespace: orca
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orca
  namespace: orca
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: orca
  template:
    metadata:
      labels:
        app.kubernetes.io/name: orca
    spec:
      serviceAccountName: orca
      enableServiceLinks: false
      shareProcessNamespace: true # so that process 1 reaps what steps orphan
      terminationGracePeriodSeconds: 120 # for local steps to end; runs in Jobs go on regardless
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: orca
          command: [orca, run]
          envFrom:
            - secretRef:
                name: orca
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          image: registry.example.com/my-project:1
