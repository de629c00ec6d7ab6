#!/usr/bin/env bash
# test-image, test-packages and test-cargo-install share this: a network of their own, a real cluster, and the main job.
# They need root, curl, jq, openssl, iproute2 and dnsmasq-base.
set -euo pipefail
umask 022

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
gateway=https://127.0.0.1:8443
PATH=$PATH:$checkout/.tools/bin

fail() { echo "FAILED: $*" >&2 && exit 1; }

# is WHAT EXPECTED COMMAND...
is() {
    local found
    found=$("${@:3}") || true
    [ "$found" = "$2" ] || fail "$1: expected '$2', found '$found'"
    echo "ok: $1"
}

# Like `is`, but waits for it.
becomes() {
    local deadline=$((SECONDS + 90))
    until [ "$("${@:3}" 2>/dev/null)" = "$2" ] || ((SECONDS > deadline)); do sleep 0.2; done
    is "$@"
}

# Prints a command's exit code, and logs its output.
exit_code() { "$@" >>commands.log 2>&1 && echo 0 || echo $?; }

# check PREPARE RUN: calls the first function in a new folder, and the second in namespaces that have only
# loopback. So fixed ports are free, and no process or mount outlives the check.
check() {
    if [ $$ = 1 ]; then
        ip link set lo up
        unset "${!HTTP@}" "${!http@}" ALL_PROXY all_proxy KUBECONFIG
        "$2"
        return
    fi
    [ "$EUID" = 0 ] || fail 'this needs root'
    for program in etcd kube-apiserver kubectl helm docker-compose; do
        command -v "$program" >/dev/null || "$checkout/scripts/tools" "$program"
    done
    local script
    script=$(realpath "$0")
    folder=$(mktemp -d)
    trap '[ $? = 0 ] || { tail -n 8 "$folder"/*.log; echo FAILED; }; rm -rf --one-file-system "$folder"' EXIT
    cd "$folder"
    "$1"
    HOME=$folder unshare --net --pid --fork --kill-child --mount-proc "$script"
    echo 'All passed.'
}

# service NAME FILTER: reads docker-compose.yml.
service() {
    [ -f compose.json ] || docker-compose --file "$checkout/docker-compose.yml" config --format json >compose.json
    jq --raw-output ".services[\"$1\"] | $2" compose.json
}

# Runs etcd and kube-apiserver as Compose would, but natively, on the keys in the folder `pki`.
start_cluster() {
    local name words
    dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --address=/#/127.0.0.1 --local=/#/ 2>dns.log &
    echo 'nameserver 127.0.0.1' >resolv.conf
    mount --bind resolv.conf /etc/resolv.conf
    for name in etcd kube-apiserver; do
        mapfile -t words < <(service "$name" '.command[]' | sed "s|=/pki|=$PWD/pki|; s|=/data|=$PWD/data|")
        # conda-forge's etcd is older than Compose's, and too old for this feature.
        [ "$name" = etcd ] || words+=(--feature-gates=WatchList=false)
        "$name" "${words[@]}" >"$name.log" 2>&1 &
    done
    export KUBECONFIG=$PWD/root.kubeconfig
    kubectl config set-cluster own --server https://kube-apiserver:6443 --certificate-authority pki/ca.crt
    kubectl config set-credentials own --client-certificate pki/super-admin.crt --client-key pki/super-admin.key
    kubectl config set-context own --cluster own --user own
    kubectl config use-context own
    becomes 'the API server is ready' ok kubectl get --raw /readyz
    kubectl create namespace app
    kubectl -n app create serviceaccount robot
    kubectl -n app create configmap greeting --from-literal word=hello
    kubectl -n app create role reader --verb get,list,watch --resource configmaps
    kubectl -n app create rolebinding reader --role reader --serviceaccount app:robot
} >>commands.log

# make_keys PROGRAM: fills the folder `pki` as Compose would.
make_keys() {
    local words
    mapfile -t words < <(service pki '.command[]' | sed "s|=/var/lib/propylon|=$PWD|")
    "$1" "${words[@]}" >>commands.log 2>&1
}

call() { curl --silent --max-time 10 --cacert "$ca" "$@"; }
status() { call --output /dev/null --write-out '%{http_code}' "$@"; }
ready() { curl --silent --max-time 5 --output /dev/null --write-out '%{http_code}' http://127.0.0.1:8081/readyz; }

# curl shows nothing of what follows an upgrade.
watch() {
    printf '%s\r\n' "GET $1 HTTP/1.1" "Host: ${gateway#https://}" "Origin: $gateway" 'Connection: Upgrade' 'Upgrade: websocket' \
        'Sec-WebSocket-Version: 13' 'Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==' '' |
        timeout 4 openssl s_client -quiet -verify_return_error -CAfile "$ca" -connect "${gateway#https://}" 2>>commands.log |
        LC_ALL=C grep --text --only-matching --perl-regexp '^HTTP/1.1 \K\d+|ADDED' | xargs
}

# Prints the name of a file that holds the CA of this kubeconfig.
trusted_by() {
    kubectl --kubeconfig "$1" config view --raw -o 'jsonpath={..certificate-authority-data}' | base64 -d >ca.crt
    echo ca.crt
}

# main_job WHAT CA_FILE: a token is authenticated, its requests are decided, and those allowed are forwarded.
main_job() {
    local ca=$2 maps=$gateway/api/v1/namespaces/app/configmaps token bearer
    token=$(kubectl -n app create token robot)
    bearer="Authorization: Bearer $token"
    becomes "$1: it is ready" 200 ready
    becomes "$1: an allowed request passes" 200 status --header "$bearer" "$maps/greeting"
    is "$1: the cluster's object arrives" hello jq --raw-output .data.word <(call --header "$bearer" "$maps/greeting")
    is "$1: another is refused" 403 status --header "$bearer" "$gateway/api/v1/secrets"
    is "$1: a wrong token is refused" 401 status --header 'Authorization: Bearer wrong' "$maps"
    is "$1: a websocket watches with access_token" '101 ADDED' watch "${maps#"$gateway"}?watch=true&timeoutSeconds=1&access_token=$token"
}

# Prints the kubeconfig of a gateway that impersonates, and gives it the rights in the folder $1.
upstream_kubeconfig() {
    kubectl apply -f "$1/gateway.yaml" -f "$1/impersonation.yaml" >>commands.log
    kubectl --kubeconfig pki/gateway/upstream.kubeconfig config view --flatten
}
