"""The scenarios that measure CPU per request."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from statistics import median

from . import cluster, gateway, haproxy, identities
from .lab import Lab
from .load import HTTP1, HTTP2, LABELS, POD, Case, Round
from .peers import PEERS
from .processes import BenchError, Server, say
from .results import Result, Row, at_most, below, interleave

COLD_TOKENS_SECONDS = 300
RELEASE = f"{gateway.NAME} (release)"
# These are the most that a request may cost, as multiples of what it costs HAProxy.
DIST_TARGETS, RELEASE_TARGETS = {HTTP2: 1.0, HTTP1: 0.9}, {HTTP2: 1.2, HTTP1: 1.0}
HOLDS = {
    f"{proxy}-{suffix}": (proxy, protocol)
    for proxy in (gateway.NAME, *PEERS)
    for suffix, protocol in (("h2", HTTP2), ("h1", HTTP1))
}


def cpu(lab: Lab) -> Result:
    builds = {gateway.NAME: RELEASE_TARGETS}
    if lab.settings.release_binary:
        builds = {gateway.NAME: DIST_TARGETS, RELEASE: RELEASE_TARGETS}
    servers = _proxies(lab, [*builds, *lab.settings.peers])
    rounds = _under_load(lab, servers)
    result = result_of(rounds)
    for protocol, label in LABELS.items():
        own = {name: rounds[f"{label}, {name}"] for name in servers}
        result.bars[label] = {name: _median(samples) for name, samples in own.items()}
        for name, samples in own.items():
            row = Row(f"{label}, {name}", _median(samples), "µs", detail=_spread(samples))
            result.rows.append(row)
        for build, limits in builds.items():
            for peer, target in (("haproxy", at_most(limits[protocol])), ("nginx", below(1))):
                if peer in own:
                    ratio, _ = ratio_of(own[build], own[peer])
                    result.rows.append(Row(f"{label}, {build} to {peer}", ratio, "x", target))
    return result


def threads(lab: Lab) -> Result:
    """The second thread shares its core with the load and the upstream."""
    upstream = haproxy.static_upstream(lab)
    servers = {}
    for count in (1, 2):
        servers[f"{gateway.NAME} with {count}"] = gateway.start(lab, upstream, threads=count)
        servers[f"haproxy with {count}"] = haproxy.peer(lab, upstream, threads=count)
    rounds = _under_load(lab, servers)
    result = result_of(rounds)
    for label in LABELS.values():
        for name, baseline, target in [
            (f"{gateway.NAME} with 2", f"{gateway.NAME} with 1", at_most(1.2)),
            ("haproxy with 2", "haproxy with 1", None),
            (f"{gateway.NAME} with 2", "haproxy with 2", None),
        ]:
            ratio, detail = ratio_of(rounds[f"{label}, {name}"], rounds[f"{label}, {baseline}"])
            result.rows.append(Row(f"{label}, {name} to {baseline}", ratio, "x", target, detail))
    return result


def credentials(lab: Lab) -> Result:
    etcd = cluster.etcd(lab)
    (oauth,) = identities.oauth_tokens(lab, etcd, 1)
    server = gateway.start(lab, haproxy.static_upstream(lab), etcd=etcd, certificates=True)
    jwt = identities.service_account_token(lab)
    cases = {}
    for protocol, label in LABELS.items():
        for name, entry, token in [
            ("JWT", server, jwt),
            ("OAuth token", server, oauth),
            ("relayed JWT", haproxy.relay(lab, server, protocol, None), jwt),
            ("relayed certificate", haproxy.relay(lab, server, protocol, "user"), ""),
        ]:
            cases[f"{label}, {name}"] = Case(server.child, entry, [token], protocol)
    rounds = compare_cases(lab, cases, lab.sizes.side_rounds)
    result = result_of(rounds)
    for label in LABELS.values():
        for name, baseline in (("OAuth token", "JWT"), ("relayed certificate", "relayed JWT")):
            ratio, detail = ratio_of(rounds[f"{label}, {name}"], rounds[f"{label}, {baseline}"])
            row = Row(f"{label}, {name} to {baseline}", ratio, "x", at_most(1.1), detail)
            result.rows.append(row)
    return result


def tokens(lab: Lab) -> Result:
    etcd = cluster.etcd(lab)
    live = identities.oauth_tokens(lab, etcd, lab.sizes.tokens)
    upstream = haproxy.static_upstream(lab)
    runs = {}
    for name, chosen in (("many", live), ("one", live[:1])):
        # A gateway each, so that the baseline does not carry the other's full cache.
        server = gateway.start(lab, upstream, etcd=etcd)
        case = Case(server.child, server, chosen, HTTP1)
        case.run(lab, len(chosen), COLD_TOKENS_SECONDS)
        runs[name] = partial(case.run, lab, lab.sizes.token_requests)
    rounds = interleave(runs, lab.sizes.rounds)
    result = result_of(rounds)
    ratio, detail = ratio_of(rounds["many"], rounds["one"])
    result.rows.append(Row(f"{len(live):,} live tokens to one", ratio, "x", at_most(1.25), detail))
    return result


def hold(lab: Lab, which: str, seconds: float) -> None:
    """Keeps one load of the cpu scenario running, for a profiler."""
    name, protocol = HOLDS[which]
    server = _proxies(lab, [name])[name]
    case = Case(server.child, server, [identities.service_account_token(lab)], protocol)
    count = case.warm_up(lab, seconds)
    say(f"holding {which} for about {seconds:g} s; try: perf record -g -p {server.child.pid}")
    print(server.child.pid, flush=True)
    held = case.run(lab, count, seconds)
    say(f"{held.microseconds:.1f} µs for each of {held.requests:,} requests")


def _proxies(lab: Lab, names: Sequence[str]) -> dict[str, Server]:
    upstream = haproxy.static_upstream(lab)
    release = partial(gateway.start, binary=lab.settings.release_binary)
    starters: Mapping[str, Callable[[Lab, Server], Server]]
    starters = {gateway.NAME: gateway.start, RELEASE: release, **PEERS}
    servers = {name: starters[name](lab, upstream) for name in names}
    headers = identities.bearer(identities.service_account_token(lab))
    for name, server in servers.items():
        if lab.call(server, POD, headers=headers) != lab.call(upstream, POD):
            raise BenchError(f"{name} does not pass on the upstream's reply")
    return servers


def _under_load(lab: Lab, servers: Mapping[str, Server]) -> dict[str, list[Round]]:
    token = identities.service_account_token(lab)
    cases = {
        f"{label}, {name}": Case(server.child, server, [token], protocol)
        for protocol, label in LABELS.items()
        for name, server in servers.items()
    }
    return compare_cases(lab, cases, lab.sizes.rounds)


def compare_cases(lab: Lab, cases: Mapping[str, Case], rounds: int) -> dict[str, list[Round]]:
    seconds = lab.sizes.round_seconds
    runs = {
        name: partial(case.run, lab, case.warm_up(lab, seconds), seconds)
        for name, case in cases.items()
    }
    return interleave(runs, rounds)


def result_of(rounds: Mapping[str, Sequence[Round]]) -> Result:
    return Result(samples={name: [asdict(one) for one in own] for name, own in rounds.items()})


def _median(rounds: Sequence[Round]) -> float:
    return median(one.microseconds for one in rounds)


def ratio_of(rounds: Sequence[Round], baseline: Sequence[Round]) -> tuple[float, str]:
    """Compares each round with its neighbour in time, since the machine's speed drifts."""
    pairs = zip(rounds, baseline, strict=True)
    ratio = median(own.microseconds / other.microseconds for own, other in pairs)
    return ratio, f"{_median(rounds):.1f} µs against {_median(baseline):.1f}"


def _spread(rounds: Sequence[Round]) -> str:
    costs = [one.microseconds for one in rounds]
    rate = median(one.requests / one.seconds for one in rounds)
    busy = median(one.cpu_seconds / one.seconds for one in rounds)
    return f"{min(costs):.1f} to {max(costs):.1f}; {rate:,.0f} requests/s; core {busy:.0%} busy"
