# These are the OpenAPI schemas of the gateway's own kinds, less `apiVersion`, `kind` and `metadata`.
# `kubectl explain` prints the descriptions, and a field that is not here is unknown.
UserLock:
  description: A UserLock shuts a user out of every cluster, whatever their credential, and ends their open streams.
  properties:
    spec:
      type: object
      description: Who is locked, for how long, and why.
      properties:
        user: {type: string, description: The user's name. It defaults to the object's name.}
        cluster: {type: string, description: "For a service account only, the one cluster at which it is locked. The object's name is then USER@CLUSTER."}
        until: {type: string, format: date-time, description: "When the lock ends. With neither this nor for, it lasts until it is deleted."}
        for: {type: string, description: "How long the lock lasts, such as 1h, from when this field was set or changed. The gateway fills in until from it."}
        reason: {type: string, description: One line of at most 1024 bytes. The locked user is shown it.}
    status:
      type: object
      description: The state of the lock, which the gateway sets.
      properties:
        inForce: {type: boolean, description: Whether the user is shut out now.}
        until: {type: string, format: date-time, description: When the lock ends or ended.}
        lockedBy: {type: string, description: Who last changed the spec.}
AccessOffer:
  description: An AccessOffer is a group that some people may ask to be in for a while. It comes from the gateway's configuration.
  properties:
    spec:
      type: object
      description: What is offered.
      properties:
        description: {type: string, description: What the access is for.}
        group: {type: string, description: The group that the holder is in.}
        clusters: {type: array, items: {type: string}, description: "Where the group counts. With none, everywhere."}
        maxDuration: {type: string, description: The longest that can be asked for.}
        approvals: {type: integer, description: How many people must approve.}
        selfApproved: {type: boolean, description: Whether a request is granted at once.}
    status:
      type: object
      description: What the offer means for the caller.
      properties:
        eligible: {type: boolean, description: Whether the caller may ask for it.}
        approver: {type: boolean, description: Whether the caller may answer requests for it.}
AccessRequest:
  description: An AccessRequest asks for an offer's group for a while. It is changed by an AccessAnswer.
  properties:
    spec:
      type: object
      description: What is asked for, and why.
      properties:
        offer: {type: string, description: The offer's name.}
        for: {type: string, description: "How long the access lasts from its approval. The default is 1h, or the offer's maxDuration if that is less."}
        reason: {type: string, description: One line of at most 1024 bytes. The approvers are shown it.}
    status:
      type: object
      description: The state of the request, which the gateway sets.
      properties:
        state: {type: string, description: "Pending, Approved, Denied, Ended, Expired or Lapsed."}
        user: {type: string, description: Who asked.}
        group: {type: string, description: The group that it gives.}
        clusters: {type: array, items: {type: string}, description: "Where the group counts. With none, everywhere."}
        approvalsNeeded: {type: integer, description: How many people must approve in all.}
        selfApproved: {type: boolean, description: Whether it was granted with no approval.}
        answers: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}, description: "Each answer's user, answer, note and time."}
        lapses: {type: string, format: date-time, description: When a pending request lapses.}
        starts: {type: string, format: date-time, description: When the access began.}
        expires: {type: string, format: date-time, description: When the access runs out.}
        ended: {type: string, format: date-time, description: "When it was denied or ended, or expired or lapsed."}
        endedBy: {type: string, description: Who denied or ended it. It is absent if the gateway did.}
        endReason: {type: string, description: "Their note, or the gateway's reason."}
        own: {type: boolean, description: Whether it is the caller's.}
        canAnswer: {type: boolean, description: Whether the caller can approve or deny it now.}
        canEnd: {type: boolean, description: Whether the caller can end it now.}
AccessAnswer:
  description: An AccessAnswer approves, denies or ends an AccessRequest. It is kept in that request.
  properties:
    spec:
      type: object
      description: The answer.
      properties:
        request: {type: string, description: The request's name.}
        answer: {type: string, description: "Approve, Deny or End."}
        note: {type: string, description: One line of at most 1024 bytes. The requester is shown it.}
    status: {type: object, description: The request's status after the answer.}
Stream:
  description: A Stream is a watch, log, shell or port-forward that is open on some replica. Deleting it ends it.
  properties:
    spec:
      type: object
      description: Who holds the stream open, and to what.
      properties:
        user: {type: string, description: The caller.}
        actingAs: {type: string, description: The user whom the caller impersonates.}
        agent: {type: string, description: The agent whose token the caller showed.}
        credential: {type: string, description: The kind of credential that the caller showed.}
        credentialId: {type: string, description: "The credential's name, which is no secret."}
        source: {type: string, description: The caller's address.}
        replica: {type: string, description: The gateway process that carries the stream.}
        cluster: {type: string, description: "In a fleet, the cluster that the stream goes to."}
        verb: {type: string, description: The request's verb.}
        apiGroup: {type: string, description: The request's API group.}
        resource: {type: string, description: "The resource, with any subresource, as in pods/exec."}
        namespace: {type: string, description: The request's namespace.}
        object: {type: string, description: The name of the object in the request.}
Recording:
  description: A Recording is one shell, port-forward or debug container. Get it with format=asciicast for what it showed, or format=verification to check its hashes.
  properties:
    spec:
      type: object
      description: Who opened what, and where.
      properties:
        type: {type: string, description: "Exec, Attach, PortForward or Debug. Only the first two have content."}
        started: {type: string, format: date-time, description: When it was asked for.}
        user: {type: string, description: Whom the credential names.}
        actingAs: {type: string, description: Whom they impersonated.}
        agent: {type: string, description: The agent whose token it was.}
        accessRequests: {type: array, items: {type: string}, description: The access requests that were in force for the user.}
        source: {type: string, description: The client's address.}
        cluster: {type: string, description: The pod's cluster.}
        namespace: {type: string, description: The pod's namespace.}
        pod: {type: string, description: The pod's name.}
        container: {type: string, description: "The container, if the request named one."}
        image: {type: string, description: A debug container's image.}
        command: {type: array, items: {type: string}, description: The command and its arguments.}
        tty: {type: boolean, description: Whether it had a terminal.}
        input: {type: boolean, description: Whether what was typed is in the recording.}
        auditID: {type: string, description: The ID of the request's audit events.}
        writer: {type: string, description: The gateway process that recorded it.}
    status:
      type: object
      description: How it ended.
      properties:
        phase: {type: string, description: "Running, Complete, or Cut if some of the shell is missing."}
        ended: {type: string, format: date-time, description: When it ended.}
        exitCode: {type: integer, description: The command's exit code.}
        message: {type: string, description: "Why it ended, if not by the command's exit, or what the recording lacks."}
        protocol: {type: string, description: The protocol that carried it.}
        segments: {type: integer, description: How many segments it has. This is 0 until it is finished.}
        size: {type: integer, description: The bytes that they take.}
        binary: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}, description: "The streams that carried binary data, each with stream, size and sha256."}
        sha256: {type: string, description: "The end of the chain of hashes, which the shell's last audit event also has."}
    matches: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}, description: "In a list with search=TEXT, the first 20 lines that hold the text, each with seconds, time and line."}
Activity:
  description: An Activity is one request, sign-in or step of an access request, from the archived audit events. Its name is the audit ID.
  properties:
    spec:
      type: object
      description: Who did what, and how it ended. Empty fields are left out.
      properties:
        time: {type: string, format: date-time, description: When the request came.}
        type: {type: string, description: "Write, Read, Refusal, SignIn, AccessRequest or Shell."}
        user: {type: string, description: Who acted.}
        actingAs: {type: string, description: Whom they impersonated.}
        agent: {type: string, description: The agent that acted for them.}
        cluster: {type: string, description: The cluster that was asked.}
        verb: {type: string, description: The request's verb.}
        apiGroup: {type: string, description: The request's API group.}
        resource: {type: string, description: "The resource, with any subresource, as in pods/exec."}
        namespace: {type: string, description: The request's namespace.}
        object: {type: string, description: The object's name.}
        path: {type: string, description: The path of a request that is not for a resource.}
        code: {type: integer, description: The HTTP status of the reply.}
        outcome: {type: string, description: "Allowed, Refused or Failed."}
        message: {type: string, description: "Why the gateway refused, or what the step was."}
        source: {type: string, description: The client's address.}
        recording: {type: string, description: The name of the shell's Recording.}
Guardrail:
  description: A Guardrail is a rule from the gateway's configuration that refuses what RBAC allows.
  properties:
    spec:
      type: object
      description: The rule as it is configured.
      properties:
        name: {type: string, description: The rule's name.}
        match: {type: object, description: "The requests that it is about, by users, groups, agents, verbs, apiGroups, resources, namespaces and clusters."}
        except: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}, description: The requests that it passes over.}
        action: {type: string, description: Deny or MaskSecrets.}
        enforcement: {type: string, description: "Deny, or Warn or Audit to try the rule."}
        message: {type: string, description: What those who meet it are told.}
    status:
      type: object
      description: What the replica that answers has seen since it started, or since the rule changed.
      properties:
        requests: {type: integer, description: "How many requests the rule acted on, or would have."}
        users: {type: array, items: {type: string}, description: Whose they were.}
        callers: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}, description: "The last 200 callers, each with user, agent, cluster, count, lastSeen and lastRequest."}
Upstream:
  description: An Upstream is a server behind the gateway, as the replica that answers sees it.
  properties:
    spec:
      type: object
      description: Where the server is.
      properties:
        url: {type: string, description: The server's address.}
    status:
      type: object
      description: How the server is.
      properties:
        health: {type: string, description: "Up, Down or Unchecked."}
        cause: {type: string, description: Why it is down.}
        requests: {type: integer, description: The short requests that it has in hand.}
        streams: {type: integer, description: The streams that are open to it.}
Cluster:
  description: A Cluster is a member of the fleet that the caller may know of.
  properties:
    spec:
      type: object
      description: Where the gateway serves the cluster.
      properties:
        home: {type: boolean, description: Whether a request that names no cluster goes to this one.}
        path: {type: string, description: The path under which it is served.}
        address: {type: string, description: The server address for a kubeconfig.}
        serverNames: {type: array, items: {type: string}, description: The host names that also lead to it.}
    status:
      type: object
      description: How the cluster is.
      properties:
        health: {type: string, description: "Up, Down, Loading or Invalid."}
        version: {type: string, description: Its version of Kubernetes.}
        hasAccess: {type: boolean, description: Whether its policy gives the caller anything.}
        cause: {type: string, description: "Why it is not up, for those who may list every cluster."}
TokenRequest:
  description: Creating a TokenRequest mints a token that is no wider than the caller's own, and ends with it.
  properties: &minting
    spec:
      type: object
      description: The token that is wanted.
      properties:
        scopes: {type: array, items: {type: string}, description: "What the token may do, such as role:view:dev."}
        clusters: {type: array, items: {type: string}, description: The only clusters at which it is good.}
        agent: {type: string, description: "The name of an AI agent. Its token only reads, sees no Secret's value, and lasts an hour by default. role scopes add writes."}
        namespaces: {type: array, items: {type: string}, description: The only namespaces in which the agent works.}
        ttl: {type: string, description: "How long it lasts, such as 1h."}
        description: {type: string, description: One line of at most 200 bytes that tells it apart in lists.}
    status:
      type: object
      description: The token that was minted.
      properties:
        token: {type: string, description: The secret. It is shown only this once.}
        user: {type: string, description: Whom it acts as.}
        scopes: {type: array, items: {type: string}, description: What it may do.}
        clusters: {type: array, items: {type: string}, description: The only clusters at which it is good.}
        agent: {type: string, description: The agent that it is for.}
        expires: {type: string, format: date-time, description: When it ends.}
RobotToken:
  description: Posting a RobotToken to robottokens/NAME mints a token for the user system:robot:NAME.
  properties: *minting
Explanation:
  description: Creating an Explanation says why a request is allowed or refused.
  properties:
    spec: &question
      type: object
      description: The request in question, as attributes or as a method and a target.
      properties:
        user: {type: object, description: "The user to judge in place of the caller, with a name and groups."}
        attributes: {type: object, description: "The request's isResourceRequest, verb, apiGroup, resource, subresource, namespace and name, or its path."}
        method: {type: string, description: The request's HTTP method.}
        target: {type: string, description: The request's path and query.}
        upgrade: {type: boolean, description: "Whether the request switches protocols, as an exec does."}
        object: {type: object, description: "With a create, the object for the admission plugins to judge."}
        allRules: {type: boolean, description: "With user, whether an Explanation lists in status.rules every RBAC rule that is bound to them."}
    status: {type: object, description: "The verdict in allowed, each authorizer's answer in steps, and any refusal."}
SubjectList:
  description: Creating a SubjectList says who may make a request.
  properties:
    spec: *question
    status: {type: object, description: "The subjects, each with the binding and role that admit it."}
User:
  description: A User is someone who has signed in, or a robot. Deleting one revokes their tokens.
  properties:
    fullName: {type: string, description: The person's name as their identity provider gave it.}
    identities: {type: array, items: {type: string}, description: The identities that sign in as this user. An empty list leaves them as they are.}
    groups: {type: array, items: {type: string}, description: "In users/~, the caller's groups. It cannot be set; list the user in a Group."}
Group:
  description: A Group gives its members the rights that are bound to its name.
  properties:
    users: {type: array, items: {type: string}, description: The names of the members.}
Identity:
  description: An Identity ties an account at an identity provider to a User. Only its labels and annotations can be changed.
  properties:
    providerName: {type: string, description: The identity provider.}
    providerUserName: {type: string, description: The account's ID at the provider.}
    user: {type: object, description: The name and uid of the User.}
OAuthAccessToken:
  description: An OAuthAccessToken describes a token without its secret. Deleting it revokes the token and its children.
  properties: &token
    userName: {type: string, description: Whom the token acts as.}
    userUID: {type: string, description: The UID of that User.}
    clientName: {type: string, description: The OAuth client that it was issued to.}
    redirectURI: {type: string, description: Where it was sent.}
    scopes: {type: array, items: {type: string}, description: What it may do.}
    expiresIn: {type: integer, description: "Its life in seconds from its creation, or 0 for no end."}
    inactivityTimeoutSeconds: {type: integer, description: "When it ends unless it is used, in seconds from its creation, or 0 for never."}
    creator: {type: string, description: Who minted a robot's token.}
UserOAuthAccessToken:
  description: A UserOAuthAccessToken is one of the caller's own tokens. Deleting it revokes the token and its children.
  properties: *token
Project:
  description: A Project is a namespace that the caller may get.
  properties:
    spec: {type: object, description: This is empty.}
    status:
      type: object
      description: The state of the namespace.
      properties:
        phase: {type: string, description: Active or Terminating.}
SubjectAccessReview:
  description: Creating OpenShift's SubjectAccessReview says whether the caller may make a request.
  properties:
    verb: {type: string, description: The request's verb.}
    namespace: {type: string, description: The request's namespace.}
    resourceAPIGroup: {type: string, description: The request's API group.}
    resourceAPIVersion: {type: string, description: This is ignored.}
    resource: {type: string, description: "The resource, with any subresource, as in pods/log."}
    resourceName: {type: string, description: The name of the object in the request.}
    isNonResourceURL: {type: boolean, description: Whether the request is for a path.}
    path: {type: string, description: That path.}
    user: {type: string, description: This must be empty.}
    groups: {type: array, items: {type: string}, description: This must be empty.}
    scopes: {type: array, items: {type: string}, description: This is ignored.}
    content: {type: object, description: This is ignored.}
# Every kind has these fields too.
Object:
  properties:
    apiVersion: {type: string, description: The API group and version of the object.}
    kind: {type: string, description: The kind of the object.}
    metadata:
      type: object
      description: The standard metadata of a Kubernetes object.
      properties:
        name: {type: string, description: "The object's name, which is unique in its kind."}
        generateName: {type: string, description: A prefix from which a name is made if none is given.}
        labels: {type: object, additionalProperties: {type: string}, description: Keys and values for selectors.}
        annotations: {type: object, additionalProperties: {type: string}, description: Keys and values for tools.}
        uid: {type: string, description: This tells the object from an earlier one of its name.}
        resourceVersion: {type: string, description: This changes when the object does. Versions have no order.}
        creationTimestamp: {type: string, format: date-time, description: When the object was made.}
        managedFields: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}, description: "Who set which field, for server-side apply."}
        deletionTimestamp: {type: string, format: date-time, description: This is set on an object that is being deleted.}
        deletionGracePeriodSeconds: {type: integer, description: This is not stored.}
        generation: {type: integer, description: This is not stored.}
        namespace: {type: string, description: "This is not stored, since every kind is cluster-scoped."}
        selfLink: {type: string, description: This is not stored.}
        finalizers: {type: array, items: {type: string}, description: This is not stored. Nothing delays a revocation.}
        ownerReferences: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}, description: This is not stored.}
