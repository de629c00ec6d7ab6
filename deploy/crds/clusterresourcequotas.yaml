# For the ClusterResourceQuota admission plugin. It has OpenShift's names, so do not apply it there.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourcequotas.quota.openshift.io
spec:
  group: quota.openshift.io
  scope: Cluster
  names:
    kind: ClusterResourceQuota
    plural: clusterresourcequotas
    singular: clusterresourcequota
    shortNames: [clusterquota]
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Used, type: string, jsonPath: .status.total.used}
    - {name: Hard, type: string, jsonPath: .spec.quota.hard}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: Limits what a set of namespaces may use together.
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [selector, quota]
            properties:
              selector:
                description: The namespaces. If both labels and annotations are given, both must match.
                type: object
                x-kubernetes-validations:
                - rule: has(self.labels) || (has(self.annotations) && size(self.annotations) > 0)
                  message: needs labels or annotations
                properties:
                  annotations: &pairs
                    type: object
                    additionalProperties: {type: string}
                  labels:
                    type: object
                    properties:
                      matchLabels: *pairs
                      matchExpressions:
                        type: array
                        maxItems: 100
                        items:
                          type: object
                          required: [key, operator]
                          x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: must have values with In or NotIn, and none otherwise
                          properties:
                            key: {type: string}
                            operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                            values: {type: array, items: {type: string}}
              quota:
                type: object
                required: [hard]
                properties:
                  hard: &amounts
                    description: Quantities, by the names that a ResourceQuota takes.
                    type: object
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                      pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$'
          status:
            type: object
            properties:
              total: &share
                type: object
                properties: {hard: *amounts, used: *amounts}
              namespaces:
                type: array
                items:
                  type: object
                  required: [namespace, status]
                  properties: {namespace: {type: string}, status: *share}
              reservations:
                description: What `used` includes for writes that may not be stored yet.
                type: object
                additionalProperties:
                  type: object
                  required: [namespace, usage]
                  properties: {namespace: {type: string}, usage: *amounts, uid: {type: string}}
