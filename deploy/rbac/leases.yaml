# What the election of the controllers' leaders needs. The namespace is controllers.leaseNamespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: propylon:leases
  namespace: kube-system
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [propylon-certificates, propylon-quota]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: propylon:leases
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "propylon:leases"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "propylon:gateways"}
