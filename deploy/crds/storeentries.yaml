# For store.kubernetes. Whoever may write these in the gateway's namespace can make a token for anyone.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: storeentries.store.propylon.internal
spec:
  group: store.propylon.internal
  scope: Namespaced
  names: {kind: StoreEntry, plural: storeentries, singular: storeentry}
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Kind, type: string, jsonPath: .spec.kind}
    - {name: Object, type: string, jsonPath: .spec.name}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: One of a Propylon gateway's tokens, users, groups or locks.
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [kind, name, value]
            x-kubernetes-validations:
            - rule: self.kind == oldSelf.kind && self.name == oldSelf.name
              message: kind and name cannot be changed
            properties:
              kind: {type: string}
              name: {type: string}
              value: {type: string, description: "The object, in base64."}
              expires: {type: integer, format: int64, description: "When it ends, in Unix seconds."}
