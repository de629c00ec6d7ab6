# The rights of the jobs that ../github-actions.yaml lets in: any job of the repository may read the
# Deployments in the namespace `app`, and only a job on its main branch may change them.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: github-read, namespace: app}
rules:
- {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: github-read, namespace: app}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: github-read}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "github:987654321"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: github-deploy, namespace: app}
rules:
- {apiGroups: [apps], resources: [deployments], verbs: [create, patch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: github-deploy, namespace: app}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: github-deploy}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: "github:987654321:refs/heads/main"}
---
# A gateway that forwards by impersonation needs a grant for each extra that it maps.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "propylon:github-extras"}
rules:
- apiGroups: [authentication.k8s.io]
  resources: [userextras/github.com/repository, userextras/github.com/actor, userextras/github.com/run-id]
  verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "propylon:github-extras"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "propylon:github-extras"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "propylon:gateways"}
