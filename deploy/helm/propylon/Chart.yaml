apiVersion: v2
name: propylon
description: An authenticating gateway for the Kubernetes API server of the cluster that it runs in
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [authentication, gateway, oidc, rbac]
