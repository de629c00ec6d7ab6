"""HAProxy in its parts: a peer, the static upstream, a relay and a TCP balancer."""

from __future__ import annotations

from collections.abc import Sequence

from .lab import Lab
from .processes import LOOPBACK, Server, free_port, program

REPLY_BYTES = 1024
# The defaults, 16 KiB buffers and a 64 KiB window, suit small replies and throttle large ones.
BULK_TUNING = """
    tune.bufsize 262144
    tune.h2.initial-window-size 4194304
"""
SERVING = "ssl crt server.pem alpn h2,http/1.1"
VERIFYING = "ssl verify required ca-file ca.crt"
# Upstream connections must outlast the other proxies' turns.
REUSED_HTTP2 = "alpn h2 pool-purge-delay 1h"


def peer(lab: Lab, upstream: Server, *, bulk: bool = False, threads: int = 1) -> Server:
    rules = f"server upstream {LOOPBACK}:{upstream.port} {VERIFYING} {REUSED_HTTP2}"
    if bulk:
        # HTTP/2 has no Upgrade.
        rules += " ws h1"
    tuning = BULK_TUNING if bulk else ""
    return _start(lab, "haproxy", SERVING, rules, tuning=tuning, measured=True, threads=threads)


def front_proxy(lab: Lab, upstream: Server, user: str, group: str) -> Server:
    """Checks nothing, but makes the API server verify a front proxy's certificate, as we do."""
    rules = f"""http-request del-header authorization
    http-request set-header x-remote-user {user}
    http-request set-header x-remote-group {group}
    server upstream {LOOPBACK}:{upstream.port} {VERIFYING} crt front-proxy.pem {REUSED_HTTP2}"""
    return _start(lab, "haproxy", SERVING, rules, measured=True)


def static_upstream(lab: Lab) -> Server:
    lab.write("reply.json", '{"padding":"'.ljust(REPLY_BYTES - 2, "x") + '"}')
    rules = "http-request return status 200 content-type application/json file reply.json"
    return _start(lab, "the static upstream", SERVING, rules)


def bulk_upstream(lab: Lab, source: Server) -> Server:
    """Puts TLS and HTTP/2 in front of a plain HTTP/1.1 server."""
    rules = f"server source {LOOPBACK}:{source.port}"
    return _start(lab, "the bulk upstream", SERVING, rules, tuning=BULK_TUNING)


def relay(lab: Lab, target: Server, protocol: str, client: str | None) -> Server:
    """Wraps each plain connection in TLS, since h2load cannot present a certificate."""
    port = free_port()
    certificate = f"crt {client}.pem" if client else ""
    rules = f"server target {LOOPBACK}:{target.port} {VERIFYING} alpn {protocol} {certificate}"
    child = lab.start("the relay", _command(lab, port, "tcp", "", rules, ""))
    server = Server(child, port, "http")
    child.wait_until(server.accepts)
    return server


def balancer(lab: Lab, port: int, targets: Sequence[int], *, checks: bool = True) -> Server:
    """Passes TCP to the first target that is up, checked as often as the gateway checks."""
    rules = ["balance first", "retries 3", "option redispatch 1"]
    if checks:
        rules += [
            "option httpchk GET /readyz",
            "timeout check 5s",
            "default-server check check-ssl verify required ca-file ca.crt",
            "default-server inter 500ms fall 1 rise 1",
        ]
    rules += [f"server api-{target} {LOOPBACK}:{target}" for target in targets]
    command = _command(lab, port, "tcp", "", "\n    ".join(rules), "")
    server = Server(lab.start("haproxy", command, measured=True), port)
    server.child.wait_until(server.accepts)
    return server


def _start(
    lab: Lab,
    name: str,
    bind: str,
    rules: str,
    *,
    tuning: str = "",
    measured: bool = False,
    threads: int = 1,
) -> Server:
    port = free_port()
    command = _command(lab, port, "http", bind, f"http-reuse always\n    {rules}", tuning, threads)
    server = Server(lab.start(name, command, measured=measured, threads=threads), port)
    server.child.wait_until(server.accepts)
    return server


def _command(
    lab: Lab, port: int, mode: str, bind: str, rules: str, tuning: str, threads: int = 1
) -> list[str]:
    config = f"""
global
    nbthread {threads}
    maxconn 400
{tuning}
listen main
    mode {mode}
    timeout connect 30s
    timeout client 5m
    timeout server 5m
    bind {LOOPBACK}:{port} {bind}
    {rules}
"""
    return [program("haproxy"), "-db", "-f", lab.write(f"haproxy-{port}.cfg", config)]
