//! A real S3 server, SeaweedFS, behind a relay that a test can cut.

use std::process::Command;

use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::gateway::{Gateway, propylon, write_config};
use super::port::Port;
use super::process::{Process, command};
use super::scratch::Folder;
use super::socket::in_time;
use super::wait::RUNTIME;

const BUCKET: &str = "archive";
const KEY_ID: &str = "test-key";
pub const SECRET_KEY: &str = "test-secret-of-the-bucket";
const PARTS: [&str; 4] = ["s3", "filer", "volume", "master"];
const FLAGS: [&str; 15] = [
    "server",
    "-s3",
    "-ip=127.0.0.1",
    "-ip.bind=127.0.0.1",
    "-master.telemetry=false",
    // A lone master holds no election.
    "-master.peers=none",
    "-master.volumeSizeLimitMB=64",
    "-volume.max=64",
    "-volume.minFreeSpace=0",
    "-dir=.",
    "-filer.localSocket=filer.sock",
    "-s3.localSocket=s3.sock",
    "-s3.config=s3.json",
    "-s3.port.iceberg=0",
    "-s3.iam=false",
];

pub struct S3 {
    url: String,
    is_cut: watch::Sender<bool>,
    /// Each of the server's parts has a port for HTTP, and one for gRPC.
    ports: [[Port; 2]; 4],
    _process: Process,
    _relay: AbortOnDropHandle<()>,
}

impl S3 {
    /// Waits until its one bucket takes writes, which is about three seconds.
    pub fn start() -> Self {
        let (folder, ports) = (Folder::new("s3"), PARTS.map(|_| [Port::reserve(), Port::reserve()]));
        let identity = json!({
            "name": "gateway",
            "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List"],
        });
        folder.write("s3.json", json!({"identities": [identity]}).to_string());
        let mut weed = command("weed");
        weed.args(FLAGS).current_dir(&folder.0).env("HOME", &folder.0);
        // A second volume would hold all writes back until the server is 15 s old.
        weed.env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1");
        for (part, [http, grpc]) in PARTS.iter().zip(&ports) {
            weed.arg(format!("-{part}.port={}", http.address().port()));
            weed.arg(format!("-{part}.port.grpc={}", grpc.address().port()));
        }
        let (mut process, address) = (Process::spawn(weed), ports[0][0].address());
        for path in [BUCKET.to_owned(), format!("{BUCKET}/ready")] {
            let url = format!("http://{address}/{path}");
            let body = if path == BUCKET { "" } else { "ready" };
            process.wait_for("the S3 server takes writes", |_| put(&url, body).then_some(()));
        }

        let listener = in_time(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (is_cut, cuts) = watch::channel(false);
        let relay = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                let mut cuts = cuts.clone();
                connections.spawn(async move {
                    let Ok(mut far) = TcpStream::connect(address).await else { return };
                    let _ = (near.set_nodelay(true), far.set_nodelay(true));
                    tokio::select! {
                        biased;
                        _ = cuts.wait_for(|is_cut| *is_cut) => {}
                        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                    }
                });
            }
        });
        Self { url, is_cut, ports, _process: process, _relay: AbortOnDropHandle::new(relay) }
    }

    /// For a gateway's configuration.
    pub fn patch(&self) -> Value {
        let s3 = json!({"bucket": BUCKET, "prefix": "team/a", "region": "us-east-1", "endpoint": self.url});
        json!({"archive": {"folder": null, "s3": s3}})
    }

    /// While it is cut, every connection is closed at once.
    pub fn cut(&self, is_cut: bool) {
        self.is_cut.send_replace(is_cut);
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        // No flag moves these sockets.
        for (part, [_, grpc]) in PARTS.iter().zip(&self.ports) {
            let _ =
                std::fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{}.sock", grpc.address().port()));
        }
    }
}

/// Every command with `archive.s3` needs this. Without keys, it would ask the cloud's metadata address.
pub fn with_keys(mut command: Command, secret_key: &str) -> Command {
    command.env("AWS_ACCESS_KEY_ID", KEY_ID).env("AWS_SECRET_ACCESS_KEY", secret_key);
    command
}

/// As `Gateway::start`, for a configuration with `archive.s3`.
pub fn gateway_with_keys(config: &Value, secret_key: &str) -> Gateway {
    let mut serve = with_keys(propylon("serve", &write_config(config)), secret_key);
    serve.env("PROPYLON_LOG", "debug");
    Gateway::listening_after(0, Process::spawn(serve)).ready()
}

fn put(url: &str, body: &str) -> bool {
    let mut curl = command("curl");
    curl.args(["--silent", "--fail", "--max-time", "10", "--request", "PUT", "--data-binary", body])
        .args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("{KEY_ID}:{SECRET_KEY}")])
        .args(["--header", "Content-Type: application/octet-stream"])
        .args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", url]);
    curl.output().unwrap().status.success()
}
