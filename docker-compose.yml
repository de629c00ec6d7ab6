# etcd, kube-apiserver and the gateway, to try it out. See docs/install.md.
#
#   docker compose up --detach
#   umask 077
#   docker compose exec -T gateway propylon pki kubeconfig admin --group admins \
#     --dir /pki --server https://127.0.0.1:8443 > admin.kubeconfig
name: propylon

x-confined: &confined
  user: "65532:65532"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-pki: &pki {type: volume, source: pki, target: /pki, read_only: true, volume: {nocopy: true}}

services:
  pki:
    <<: *confined
    build: .
    network_mode: none
    command:
    - pki
    - create
    - --dir=/var/lib/propylon/pki
    - --host=gateway
    - --control-plane-host=etcd
    - --control-plane-host=kube-apiserver
    - --api-server=https://kube-apiserver:6443
    - --super-admin
    # Both volumes take their owner from these folders of the image. Every other mount has nocopy,
    # so that no other image changes it.
    volumes:
    - pki:/var/lib/propylon/pki
    - etcd:/var/lib/propylon/data

  etcd:
    <<: *confined
    image: registry.k8s.io/etcd:3.6.5-0
    restart: unless-stopped
    depends_on:
      pki: {condition: service_completed_successfully}
    entrypoint: [etcd]
    command:
    - --name=default
    - --data-dir=/data/etcd
    - --listen-client-urls=https://0.0.0.0:2379
    - --advertise-client-urls=https://etcd:2379
    - --cert-file=/pki/etcd/server.crt
    - --key-file=/pki/etcd/server.key
    - --trusted-ca-file=/pki/etcd/ca.crt
    - --client-cert-auth=true
    - --listen-peer-urls=https://127.0.0.1:2380
    - --initial-advertise-peer-urls=https://127.0.0.1:2380
    - --initial-cluster=default=https://127.0.0.1:2380
    - --peer-cert-file=/pki/etcd/peer.crt
    - --peer-key-file=/pki/etcd/peer.key
    - --peer-trusted-ca-file=/pki/etcd/ca.crt
    - --peer-client-cert-auth=true
    volumes:
    - *pki
    - {type: volume, source: etcd, target: /data, volume: {nocopy: true}}

  kube-apiserver:
    <<: *confined
    image: registry.k8s.io/kube-apiserver:v1.34.3
    # The image's binary has this file capability, and cannot be run without it.
    cap_add: [NET_BIND_SERVICE]
    restart: unless-stopped
    depends_on: [etcd]
    entrypoint: [kube-apiserver]
    command:
    - --bind-address=0.0.0.0
    - --secure-port=6443
    # There are no pods, so nothing needs the endpoints of the kubernetes Service.
    - --advertise-address=127.0.0.1
    - --endpoint-reconciler-type=none
    - --service-cluster-ip-range=10.96.0.0/12
    - --tls-cert-file=/pki/apiserver.crt
    - --tls-private-key-file=/pki/apiserver.key
    - --client-ca-file=/pki/ca.crt
    - --authorization-mode=RBAC
    - --etcd-servers=https://etcd:2379
    - --etcd-cafile=/pki/etcd/ca.crt
    - --etcd-certfile=/pki/apiserver-etcd-client.crt
    - --etcd-keyfile=/pki/apiserver-etcd-client.key
    - --service-account-issuer=https://kubernetes.default.svc.cluster.local
    - --service-account-key-file=/pki/sa.pub
    - --service-account-signing-key-file=/pki/sa.key
    - --requestheader-client-ca-file=/pki/front-proxy-ca.crt
    - --requestheader-allowed-names=front-proxy-client
    - --requestheader-username-headers=X-Remote-User
    - --requestheader-uid-headers=X-Remote-Uid
    - --requestheader-group-headers=X-Remote-Group
    - --requestheader-extra-headers-prefix=X-Remote-Extra-
    volumes:
    - *pki

  rbac:
    <<: *confined
    image: registry.k8s.io/kubectl:v1.34.3
    # It fails until the API server is up.
    restart: on-failure
    depends_on: [kube-apiserver]
    entrypoint: [kubectl]
    command:
    - apply
    - --server=https://kube-apiserver:6443
    - --certificate-authority=/pki/ca.crt
    - --client-certificate=/pki/super-admin.crt
    - --client-key=/pki/super-admin.key
    - --cache-dir=/tmp/cache
    - --filename=/rbac/gateway.yaml
    - --filename=/rbac/admins.yaml
    tmpfs: [/tmp]
    volumes:
    - *pki
    - ./deploy/rbac/gateway.yaml:/rbac/gateway.yaml:ro
    - ./deploy/compose/admins.yaml:/rbac/admins.yaml:ro

  # It answers 503 until rbac has given it its rights.
  gateway:
    <<: *confined
    build: .
    restart: unless-stopped
    # Longer than its shutdown delay and drain together.
    stop_grace_period: 20s
    depends_on: [rbac]
    command: [serve, --config=/etc/propylon/gateway.yaml]
    ports: ["127.0.0.1:8443:8443"]
    volumes:
    - *pki
    - ./deploy/compose/gateway.yaml:/etc/propylon/gateway.yaml:ro
    # - archive:/var/lib/propylon/data

volumes:
  pki:
  etcd:
  # archive:
