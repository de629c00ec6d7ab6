# Only for a gateway without upstream.requestHeader. Whoever holds this can act as anyone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: propylon:impersonation
rules:
- apiGroups: [""]
  resources: [users, groups, serviceaccounts]
  verbs: [impersonate]
- apiGroups: [authentication.k8s.io]
  verbs: [impersonate]
  resources:
  - uids
  # RBAC has no wildcard for extras. Add a line for each further key that the gateway forwards.
  - userextras/scopes.authorization.openshift.io
  - userextras/authentication.kubernetes.io/credential-id
  - userextras/authentication.kubernetes.io/pod-name
  - userextras/authentication.kubernetes.io/pod-uid
  - userextras/authentication.kubernetes.io/node-name
  - userextras/authentication.kubernetes.io/node-uid
  - userextras/authentication.propylon.internal/impersonator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: propylon:impersonation
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "propylon:impersonation"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "propylon:gateways"}
