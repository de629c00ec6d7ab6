# For nodes that join through the gateway, with controllers.certificates.kubeletClients.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: propylon:kubelet-signer
rules:
- apiGroups: [certificates.k8s.io]
  resources: [signers]
  verbs: [approve, sign]
  resourceNames: [kubernetes.io/kube-apiserver-client-kubelet]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: propylon:kubelet-signer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "propylon:kubelet-signer"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "propylon:gateways"}
---
# Any bootstrap token may ask for a certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: propylon:node-bootstrapper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:node-bootstrapper
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers"}
---
# It gets one under any node's name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: propylon:nodeclient
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:certificates.k8s.io:certificatesigningrequests:nodeclient
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers"}
---
# A node renews its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: propylon:selfnodeclient
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:certificates.k8s.io:certificatesigningrequests:selfnodeclient
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
