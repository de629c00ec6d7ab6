"""What restarts and outages do to real clients: direct, through HAProxy and through the gateway.

The routes are in use at once, so that each meets the same trouble.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial

from . import cluster, gateway, haproxy, identities
from .lab import Lab
from .processes import PATIENCE, BenchError, Server, free_port
from .real_clients import Clients
from .results import Result, Row, Target, at_most

WRITE_SECONDS = 0.25
DIRECT, HAPROXY = "direct", "haproxy"


class Trial:
    """Runs one case after another, each with new clients, and makes events meanwhile."""

    def __init__(self, lab: Lab) -> None:
        self.lab, self.cluster, self.result = lab, cluster.start(lab), Result()
        # Writes go to a server that is up, by no route that is under test.
        self.writes_to = self.cluster.api
        self._label = ""
        self._made: list[str] = []
        role = {"apiGroup": identities.RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
        binding = {
            "metadata": {"name": "controllers"},
            "roleRef": role,
            "subjects": identities.account_binding(identities.ACCOUNT)["subjects"],
        }
        path = f"/apis/{identities.RBAC}/v1/clusterrolebindings"
        lab.post(self.cluster.api, path, binding, "admin")

    def run(
        self,
        case: str,
        routes: Mapping[str, Server],
        trouble: Callable[[], None],
        target: Target | None = None,
    ) -> None:
        self._label, self._made = f"case-{len(self.result.samples)}", []
        token = self.cluster.tokens[identities.ACCOUNT]
        clients = {name: Clients(self.lab, to, token, self._label) for name, to in routes.items()}

        def settle() -> None:
            # Each is asked each time, since that is when it reads its log.
            self.until(
                "informers to watch", lambda: all([c.is_settled() for c in clients.values()])
            )

        settle()
        for one in clients.values():
            one.start_counting()
        trouble()
        self.wait(1)
        settle()
        last, deadline = self._made[-1], time.monotonic() + 5
        while time.monotonic() < deadline and not all(c.has_seen(last) for c in clients.values()):
            time.sleep(0.1)
        harms = {name: one.harm(self._made) for name, one in clients.items()}
        for one in clients.values():
            one.stop()
        self.result.samples[case] = {name: asdict(harm) for name, harm in harms.items()}
        for name, harm in harms.items():
            got = f"{harm.events_seen} of {harm.events_made} events"
            kubectl = "every event once" if harm.is_exact else got
            if harm.kubectl_status is not None:
                kubectl += f", and exited {harm.kubectl_status}"
            detail = (
                f"{harm.informers} informers; {harm.watches} watches made again; "
                f"kubectl got {kubectl}"
            )
            own = target if name == gateway.NAME else None
            self.result.rows.append(Row(f"{case}: {name}", len(harm.lists), "lists", own, detail))

    def until(self, what: str, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not is_done():
            if time.monotonic() > deadline:
                raise BenchError(f"waited {PATIENCE} s for {what}")
            name = f"{self._label}-{len(self._made):05}"
            body = {"metadata": {"name": name, "labels": {self._label: ""}}}
            self.lab.post(self.writes_to, f"{cluster.CORE}/configmaps", body, "admin")
            self._made.append(name)
            time.sleep(WRITE_SECONDS)

    def wait(self, seconds: float, or_until: Callable[[], bool] = lambda: False) -> None:
        end = time.monotonic() + seconds
        self.until("time to pass", lambda: time.monotonic() > end or or_until())

    def stop(self, server: Server, grace: float) -> None:
        """Stops it as the kubelet would."""
        if grace:
            server.child.process.terminate()
            self.wait(grace, lambda: server.child.process.poll() is not None)
        server.child.kill()

    def is_ready(self, api: Server) -> bool:
        api.child.check_running()
        return api.accepts() and self.lab.call(api, "/readyz", client="admin")[0] == 200


def rolling(lab: Lab) -> Result:
    trial = Trial(lab)
    second = cluster.api_server(lab, trial.cluster.etcd, free_port())
    servers = [trial.cluster.api, lab.when_ready(second, client="admin")]
    routes = _routes(lab, servers)
    # A client has one connection, which a TCP balancer puts on either server. Both are shown.
    routes[f"{HAPROXY}, starting on the first"] = routes.pop(HAPROXY)
    ports = [server.port for server in reversed(servers)]
    routes[f"{HAPROXY}, starting on the second"] = haproxy.balancer(lab, free_port(), ports)

    def roll(grace: float, pause: float) -> None:
        for index, old in enumerate(servers):
            trial.writes_to = servers[1 - index]
            trial.stop(old, grace)
            servers[index] = cluster.api_server(lab, trial.cluster.etcd, old.port)
            trial.until("an API server to start", partial(trial.is_ready, servers[index]))
            # The second lets both balancers' checks see that the server is back.
            trial.wait(1 + (0 if index else pause))

    grace, pause = lab.sizes.grace_seconds, lab.sizes.bookmark_seconds
    trial.run("SIGTERM to each in turn", routes, partial(roll, grace, 0))
    trial.run(f"kill -9 of each, {pause:g} s apart", routes, partial(roll, 0, pause))
    return trial.result


def outages(lab: Lab) -> Result:
    trial = Trial(lab)
    link = partial(haproxy.balancer, lab, free_port(), [trial.cluster.api.port], checks=False)
    path = link()
    routes = _routes(lab, [path])

    def cut() -> None:
        path.child.stop()
        trial.wait(lab.sizes.cut_seconds)
        link()

    def restart() -> None:
        trial.stop(routes[HAPROXY], lab.sizes.grace_seconds)
        haproxy.balancer(lab, routes[HAPROXY].port, [path.port])
        trial.stop(routes[gateway.NAME], lab.sizes.grace_seconds)
        gateway.start(lab, path, mirrors=True, drains=True, port=routes[gateway.NAME].port)

    trial.run(f"the path is cut for {lab.sizes.cut_seconds:g} s", routes, cut, at_most(0))
    del routes[DIRECT]
    trial.run("the proxy restarts", routes, restart, at_most(0))
    return trial.result


def _routes(lab: Lab, servers: Sequence[Server]) -> dict[str, Server]:
    ports = [server.port for server in servers]
    own = gateway.start(lab, servers[0], mirrors=True, drains=True, further_servers=ports[1:])
    return {
        DIRECT: servers[0],
        HAPROXY: haproxy.balancer(lab, free_port(), ports),
        gateway.NAME: own,
    }
