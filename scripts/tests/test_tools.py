"""Tests of the download path of scripts/tools, against a file server on loopback."""

from __future__ import annotations

import hashlib
import io
import os
import re
import shutil
import signal
import subprocess
import tarfile
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[1]
PINS = (SCRIPTS / "tools.lock").read_text()
KUBERNETES = re.findall(r"\{kubernetes\}/(v[\d.]+)/", PINS)[0]
ETCD = re.findall(r"\{etcd\}/(v[\d.]+)/", PINS)[0]
KUBECTL = f"/k8s/{KUBERNETES}/bin/linux/amd64/kubectl"
ETCD_SUMS = f"/etcd/{ETCD}/SHA256SUMS"
TIMEOUT = 60

# All that the script gets on PATH, which hides conda and cargo.
UTILITIES = (
    "awk bash cat chmod cksum curl dirname find flock gzip ln mkdir rm sha256sum tar timeout tr"
)


def program(output: str) -> bytes:
    return f'#!/bin/sh\necho "{output}"\n'.encode()


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def releases() -> dict[str, bytes]:
    """Stand-in programs, laid out as the makers lay out theirs."""
    files = {ETCD_SUMS: b""}
    for arch in ("arm64", "amd64"):
        for name in ("kubectl", "kube-apiserver", "kube-controller-manager"):
            path = f"/k8s/{KUBERNETES}/bin/linux/{arch}/{name}"
            files[path] = program(f"{name} {arch}")
            files[f"{path}.sha256"] = digest(files[path])
        folder = f"etcd-{ETCD}-linux-{arch}"
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for name in ("etcd", "etcdctl", "etcdutl"):
                content = program(f"{name} {arch}")
                member = tarfile.TarInfo(f"{folder}/{name}")
                member.size, member.mode = len(content), 0o755
                archive.addfile(member, io.BytesIO(content))
        files[f"/etcd/{ETCD}/{folder}.tar.gz"] = buffer.getvalue()
        files[ETCD_SUMS] += digest(buffer.getvalue()) + f"  {folder}.tar.gz\n".encode()
    return files


class Mirror(ThreadingHTTPServer):
    """Serves `files`, and stalls halfway through kubectl while `flowing` is clear."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = releases()
        self.requests: list[str] = []
        self.halfway = threading.Event()
        self.flowing = threading.Event()
        self.flowing.set()


class Handler(BaseHTTPRequestHandler):
    server: Mirror

    def do_GET(self) -> None:
        self.server.requests.append(self.path)
        content = self.server.files.get(self.path)
        if content is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        half = len(content) // 2
        try:
            self.wfile.write(content[:half])
            if self.path == KUBECTL:
                self.server.halfway.set()
                self.server.flowing.wait(TIMEOUT)
            self.wfile.write(content[half:])
        except ConnectionError:
            pass  # Some tests kill the client.

    def log_message(self, format: str, *args: object) -> None:
        pass


class ToolsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="a checkout "))
        self.addCleanup(shutil.rmtree, self.root)
        self.bin = self.root / ".tools/bin"
        (self.root / "scripts").mkdir()
        for name in ("dev", "tools", "tools.lock"):
            shutil.copy(SCRIPTS / name, self.root / "scripts")

        self.path = self.root / "path"
        self.path.mkdir()
        for name in UTILITIES.split():
            (self.path / name).symlink_to(shutil.which(name) or self.fail(f"no {name} on PATH"))
        self.fake("uname", "Linux x86_64")

        self.mirror = Mirror()
        threading.Thread(target=self.mirror.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(self.mirror.server_close)
        self.addCleanup(self.mirror.shutdown)
        self.addCleanup(self.mirror.flowing.set)
        base = f"http://127.0.0.1:{self.mirror.server_port}"
        self.env = {
            "PATH": str(self.path),
            "HOME": str(self.root),
            "PROPYLON_KUBERNETES_URL": f"{base}/k8s",
            "PROPYLON_ETCD_URL": f"{base}/etcd/",
        }

    def fake(self, name: str, output: str) -> None:
        (self.path / name).write_bytes(program(output))
        (self.path / name).chmod(0o755)

    def start(self, *args: str, script: str = "tools") -> subprocess.Popen[str]:
        return subprocess.Popen(
            [self.root / "scripts" / script, *args],
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def start_stalled(self) -> subprocess.Popen[str]:
        self.mirror.flowing.clear()
        process = self.start("kubectl")
        self.assertTrue(self.mirror.halfway.wait(TIMEOUT))
        return process

    def finish(self, process: subprocess.Popen[str], status: int = 0) -> str:
        output, _ = process.communicate(timeout=TIMEOUT)
        self.assertEqual(process.returncode, status, output)
        return output

    def tools(self, *names: str, status: int = 0) -> str:
        return self.finish(self.start(*names), status)

    def assert_prints(self, name: str, expected: str) -> None:
        self.assertEqual(subprocess.check_output([self.bin / name], text=True).strip(), expected)

    def assert_nothing_installed(self) -> None:
        self.assertEqual(list(self.root.glob(".tools/*/*")), [])

    def test_installs_the_named_programs_and_no_others(self) -> None:
        self.tools("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
        names = ["etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kubectl"]
        self.assertEqual(sorted(os.listdir(self.bin)), names)
        for name in names:
            self.assert_prints(name, f"{name} amd64")

    def test_picks_the_build_for_the_processor(self) -> None:
        self.fake("uname", "Linux aarch64")
        self.tools("etcd", "kubectl")
        self.assert_prints("etcd", "etcd arm64")
        self.assert_prints("kubectl", "kubectl arm64")

    def test_program_named_for_its_platform_gets_its_plain_name(self) -> None:
        (self.root / "scripts/tools.lock").write_text(PINS.replace("https://github.com", "{etcd}"))
        version = re.findall(r"docker-compose=([\d.]+)", PINS)[0]
        for machine in ("x86_64", "aarch64"):
            with self.subTest(machine):
                file, content = f"docker-compose-linux-{machine}", program(machine)
                path = f"/etcd/docker/compose/releases/download/v{version}/{file}"
                self.mirror.files[path] = content
                self.mirror.files[f"{path}.sha256"] = digest(content) + f" *{file}\n".encode()
                self.fake("uname", f"Linux {machine}")
                self.tools("docker-compose")
                self.assert_prints("docker-compose", machine)
                (self.bin / "docker-compose").unlink()

    def test_second_run_downloads_nothing(self) -> None:
        self.tools("etcd", "kubectl")
        self.mirror.requests.clear()
        self.assertEqual(self.tools("etcd", "etcdctl", "kubectl"), "")
        self.assertEqual(self.mirror.requests, [])

    def test_changed_pin_replaces_the_program(self) -> None:
        self.tools("kubectl")
        (self.root / "scripts/tools.lock").write_text(PINS.replace(KUBERNETES, "v9.9.9"))
        path, content = KUBECTL.replace(KUBERNETES, "v9.9.9"), program("newer")
        self.mirror.files.update({path: content, f"{path}.sha256": digest(content)})
        self.tools("kubectl")
        self.assert_prints("kubectl", "newer")

    def test_deleted_program_comes_back(self) -> None:
        self.tools("etcd")
        (self.bin / "etcdctl").unlink()
        self.tools("etcd")
        self.assert_prints("etcdctl", "etcdctl amd64")

    def test_wrong_checksum_is_refused(self) -> None:
        for name, path in (
            ("kubectl", KUBECTL),
            ("etcd", f"/etcd/{ETCD}/etcd-{ETCD}-linux-amd64.tar.gz"),
        ):
            with self.subTest(name):
                self.mirror.files[path] += b"\0"
                self.assertIn("checksum mismatch", self.tools(name, status=1))
                self.assert_nothing_installed()

    def test_unlisted_checksum_is_refused(self) -> None:
        self.mirror.files[ETCD_SUMS] = self.mirror.files[ETCD_SUMS].replace(b"amd64", b"s390x")
        self.assertIn("has no checksum", self.tools("etcd", status=1))
        self.assert_nothing_installed()

    def test_missing_file_is_named(self) -> None:
        for path in (KUBECTL, f"{KUBECTL}.sha256"):
            with self.subTest(path):
                del self.mirror.files[path]
                output = self.tools("kubectl", status=1)
                self.assertRegex(output, f"could not download .*{re.escape(path)}\n")
                self.assert_nothing_installed()

    def test_unknown_name_stops_before_any_download(self) -> None:
        output = self.tools("etcd", "kubelet", status=2)
        self.assertRegex(output, "unknown tool 'kubelet'.*kubectl")
        self.assertEqual(self.mirror.requests, [])

    def test_recovers_from_a_killed_run(self) -> None:
        process = self.start_stalled()
        os.killpg(process.pid, signal.SIGKILL)
        self.finish(process, -signal.SIGKILL)
        self.assertEqual(os.listdir(self.bin), [])
        self.mirror.flowing.set()
        self.tools("kubectl")
        self.assert_prints("kubectl", "kubectl amd64")

    def test_concurrent_runs_download_once(self) -> None:
        first = self.start_stalled()
        second = self.start("kubectl")
        assert second.stdout
        self.assertIn("waiting for another run", second.stdout.readline())
        self.mirror.flowing.set()
        self.finish(first)
        self.finish(second)
        self.assertEqual(self.mirror.requests.count(KUBECTL), 1)
        self.assert_prints("kubectl", "kubectl amd64")

    def test_stalled_download_times_out(self) -> None:
        self.env["PROPYLON_TOOLS_TIMEOUT"] = "1"
        self.mirror.flowing.clear()
        self.assertIn("could not download", self.tools("kubectl", status=1))
        self.assert_nothing_installed()

    def test_dev_goes_on_where_there_are_no_builds(self) -> None:
        self.fake("uname", "Darwin arm64")
        self.fake("cargo", "cargo $*")
        output = self.finish(self.start("--flag", script="dev"))
        self.assertIn("no kube-apiserver build is pinned for Darwin arm64", output)
        self.assertIn("cargo run --locked -- dev --flag", output)
        self.assertEqual(self.mirror.requests, [])
