//! `docker-compose.yml`, without a container engine: its programs run natively, as it says.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use x509_parser::extensions::GeneralName;

use super::operator::{items, run, text};
use crate::support::*;

/// With anchors and short forms resolved.
fn services() -> Value {
    let mut compose = command("docker-compose");
    compose.env("HOME", Folder::new("home").0).arg("--file").arg(repository("docker-compose.yml"));
    compose.args(["config", "--format", "json"]);
    serde_json::from_str::<Value>(&run(compose)).unwrap()["services"].take()
}

/// Maps volumes to folders, and each container's addresses to loopback ports.
struct Native {
    services: Value,
    volumes: Folder,
    ports: BTreeMap<String, Port>,
}

impl Native {
    /// What listens on a container's own loopback gets another port than its name leads to.
    fn port(&mut self, service: &str, host: &str, port: &str) -> u16 {
        let key = match host {
            "0.0.0.0" => format!("{service}:{port}"),
            "127.0.0.1" => format!("{service}'s loopback:{port}"),
            _ if self.services.get(host).is_some() => format!("{host}:{port}"),
            _ => panic!("{service} names the unknown host {host}"),
        };
        self.ports.entry(key).or_insert_with(Port::reserve).address().port()
    }

    fn path(&self, service: &str, path: &str) -> PathBuf {
        let service = &self.services[service];
        if items(&service["tmpfs"]).any(|folder| Path::new(path).starts_with(text(folder))) {
            return Folder::new("tmpfs").0;
        }
        let mounted = items(&service["volumes"]).find_map(|mount| {
            let rest = Path::new(path).strip_prefix(text(&mount["target"])).ok()?;
            // The source of a bind mount is absolute, and so stays as it is.
            let source = self.volumes.join(text(&mount["source"]));
            if mount["type"] == "volume" {
                std::fs::create_dir_all(&source).unwrap();
            }
            Some(source.components().chain(rest.components()).collect::<PathBuf>())
        });
        mounted.unwrap_or_else(|| panic!("{path} is on no volume of {service}"))
    }

    fn value(&mut self, service: &str, value: &str) -> String {
        if value.starts_with('/') {
            return self.path(service, value).to_str().unwrap().to_owned();
        }
        match Regex::new(r"^(.*//)?([\w.-]+):(\d+)$").unwrap().captures(value) {
            Some(parts) => {
                let scheme = parts.get(1).map_or("", |scheme| scheme.as_str());
                format!("{scheme}127.0.0.1:{}", self.port(service, &parts[2], &parts[3]))
            }
            None => value.replace("0.0.0.0", "127.0.0.1"),
        }
    }

    fn config(&mut self, service: &str, config: &mut Value) {
        match config {
            Value::String(value) => *value = self.value(service, value),
            Value::Array(list) => list.iter_mut().for_each(|item| self.config(service, item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.config(service, field)),
            _ => {}
        }
    }

    fn argument(&mut self, service: &str, argument: &str) -> String {
        let Some((flag, value)) = argument.split_once('=') else { return self.value(service, argument) };
        let value = match flag {
            "--secure-port" => self.port(service, "0.0.0.0", value).to_string(),
            "--config" => {
                let file = std::fs::read_to_string(self.path(service, value)).unwrap();
                let mut config: Value = serde_saphyr::from_str(&file).unwrap();
                self.config(service, &mut config);
                write_config(&config).to_str().unwrap().to_owned()
            }
            _ => self.value(service, value),
        };
        format!("{flag}={value}")
    }

    fn command(&mut self, service: &str) -> Command {
        let definition = self.services[service].clone();
        let mut program = if definition["build"].is_object() {
            command(binary())
        } else {
            command(text(&definition["entrypoint"][0]))
        };
        program.current_dir(Folder::new(service).0);
        program.args(items(&definition["command"]).map(|argument| self.argument(service, text(argument))));
        program
    }

    /// As `docker compose exec gateway propylon pki kubeconfig USER`.
    fn kubectl(&mut self, user: &str) -> Kubectl {
        let published = self.services["gateway"]["ports"][0]["target"].to_string();
        let address = ([127, 0, 0, 1], self.port("gateway", "0.0.0.0", &published)).into();
        let gateway = Endpoint { address, is_tls: true };
        let mut issue = command(binary());
        issue.args(["pki", "kubeconfig"]).args(user.split(' ')).arg("--server").arg(gateway.url());
        issue.arg("--dir").arg(self.path("gateway", "/pki"));
        let kubectl = gateway.kubectl(&Credential::None);
        kubectl.home.write("kubeconfig", run(issue));
        kubectl
    }
}

fn assert_names(certificate: &Path, name: &str) {
    let (_, pem) = x509_parser::pem::parse_x509_pem(&std::fs::read(certificate).unwrap()).unwrap();
    let parsed = pem.parse_x509().unwrap();
    let names = &parsed.subject_alternative_name().unwrap().unwrap().value.general_names;
    assert!(names.contains(&GeneralName::DNSName(name)), "{name} is not among {names:?}");
}

#[test]
#[ignore = "needs docker-compose"]
fn only_the_gateway_is_published_on_loopback_and_nothing_runs_as_root() {
    let dockerfile = std::fs::read_to_string(repository("Dockerfile")).unwrap();
    assert!(dockerfile.contains("\nUSER 65532:65532\n"));
    assert!(dockerfile.contains("\nENTRYPOINT [\"/usr/local/bin/propylon\"]\n"));
    let image = std::fs::read_to_string(repository("scripts/image")).unwrap();

    let (services, mut published) = (services(), Vec::new());
    for (name, service) in services.as_object().unwrap() {
        assert_eq!(service["user"], "65532:65532", "{name}");
        assert_eq!(service["read_only"], true, "{name}");
        assert_ne!(service["network_mode"], "host", "{name}");
        published
            .extend(items(&service["ports"]).map(|port| json!([name, port["host_ip"], port["published"]])));
        // A volume must get its owner from our image, through the service that starts first.
        for mount in items(&service["volumes"]).filter(|mount| mount["type"] == "volume") {
            let first = items(&services["pki"]["volumes"]).find(|first| first["source"] == mount["source"]);
            let folder = text(&first.unwrap()["target"]).strip_prefix("/var/lib/propylon").unwrap();
            assert!(image.contains(&format!("$state{folder}")), "the image lacks {folder}");
            assert_eq!(mount["volume"]["nocopy"] == true, name != "pki", "{name}: {mount}");
        }
    }
    assert_eq!(published, [json!(["gateway", "127.0.0.1", "8443"])]);
}

#[test]
#[ignore = "needs a control plane"]
fn its_programs_make_a_cluster_that_kubectl_uses_through_the_gateway() {
    let mut native = Native { services: services(), volumes: Folder::new("volumes"), ports: BTreeMap::new() };
    assert_eq!(native.services.as_object().unwrap().len(), 5, "a service is not started here");
    run(native.command("pki"));
    let certificates = [
        ("etcd", "/pki/etcd/server.crt"),
        ("kube-apiserver", "/pki/apiserver.crt"),
        ("gateway", "/pki/gateway/server.crt"),
    ];
    for (service, certificate) in certificates {
        assert_names(&native.path(service, certificate), service);
    }
    let (admin, visitor) = (native.kubectl("admin --group admins"), native.kubectl("visitor"));
    // Every `up` runs it again, which must leave those kubeconfigs good.
    run(native.command("pki"));

    // Compose waits for none of these to be ready, and neither does this.
    let [_etcd, _api_server, mut rbac, mut gateway] =
        ["etcd", "kube-apiserver", "rbac", "gateway"].map(|service| Process::spawn(native.command(service)));
    assert_eq!(native.services["rbac"]["restart"], "on-failure");
    until("the RBAC is applied", || {
        let is_applied = rbac.wait().code == Some(0);
        if !is_applied {
            rbac.restart();
        }
        is_applied
    });
    assert_eq!(native.services["gateway"]["restart"], "unless-stopped");
    until("the gateway lets the administrator in", || {
        if gateway.status().is_some() {
            gateway.restart();
        }
        admin.run("get --raw /api/v1/namespaces/default").code == Some(0)
    });

    admin.ok("create configmap greeting --from-literal=word=hello");
    assert_eq!(admin.ok("get configmap greeting -o jsonpath={.data.word}"), "hello");
    assert_eq!(visitor.whoami("")["username"], "visitor");
    assert!(visitor.fails("get configmap greeting").contains(r#"User "visitor" cannot get"#));

    admin.ok("create serviceaccount robot");
    let token = format!("--token={}", admin.ok("create token robot").trim());
    // Without its certificate, so that the token alone names the caller.
    visitor.ok("config set-context --current --user=nobody");
    visitor.ok(&format!("config set-credentials nobody {token}"));
    assert_eq!(visitor.whoami("")["username"], "system:serviceaccount:default:robot");

    // A lock is kept in etcd, and only the gateway knows of it.
    admin.propylon("user lock system:serviceaccount:default:robot", 0);
    until("the lock holds", || visitor.run("get --raw /api").stderr.contains("locked"));
}
