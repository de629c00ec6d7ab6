//! `propylon pki` creates, inspects and renews a folder of certificates, and makes kubeconfigs from its CAs.

use std::io::Write;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, Subcommand};
use jiff::Timestamp;
use rcgen::KeyPair;
use serde_json::{Value, json};

use super::remote::Output;
use super::{Failure, print};
use crate::base::config::Interval;
use crate::base::model::User;
use crate::base::pki::{self, Folder, PkiError, Plan, layout};
use crate::base::tls::pem::encode_certificates;
use crate::cluster::upstream::Endpoint;
use crate::commands::manifests::to_yaml;

#[derive(Args)]
pub struct PkiFolder {
    /// The folder of keys and certificates
    #[arg(long, value_name = "FOLDER", default_value = "/etc/kubernetes/pki")]
    dir: PathBuf,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make the CAs, keys and certificates that are missing, and keep those that are there
    Create {
        #[command(flatten)]
        pki: PkiFolder,
        /// A name or address under which clients reach the gateway; may be repeated
        #[arg(long = "host", value_name = "HOST", value_parser = host)]
        hosts: Vec<String>,
        /// Likewise for the API server and etcd
        #[arg(long = "control-plane-host", value_name = "HOST", value_parser = host)]
        control_plane_hosts: Vec<String>,
        /// The server in the gateway's own kubeconfig
        #[arg(long, value_name = "URL", default_value = "https://127.0.0.1:6443", value_parser = https_url)]
        api_server: String,
        /// Also make super-admin, which the API server takes for a member of system:masters
        #[arg(long)]
        super_admin: bool,
        /// Also make the certificates with which the controller manager and scheduler use the gateway
        #[arg(long)]
        components: bool,
        /// Make only the gateway's serving certificate and its CA
        #[arg(long, conflicts_with_all = ["control_plane_hosts", "api_server", "super_admin", "components"])]
        serving_only: bool,
    },
    /// List the certificates, with their CAs, hosts and expiry
    Inspect {
        #[command(flatten)]
        pki: PkiFolder,
        /// How to print them
        #[arg(short, long, default_value = "text", value_name = "FORMAT")]
        output: Output,
    },
    /// Renew the named certificates, or else those that soon expire and are no CA. Soon is the last 30 days,
    /// or the last quarter of a shorter life. Subjects, hosts and file modes stay
    Renew {
        #[command(flatten)]
        pki: PkiFolder,
        /// As in gateway/server
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        /// Replace their keys too
        #[arg(long, requires = "names")]
        new_key: bool,
    },
    /// Print a kubeconfig with a new client certificate
    Kubeconfig(Kubeconfig),
}

#[derive(Args)]
pub struct Kubeconfig {
    #[command(flatten)]
    pki: PkiFolder,
    /// The user's name
    user: String,
    /// One of the user's groups; may be repeated
    #[arg(long = "group", value_name = "GROUP")]
    groups: Vec<String>,
    /// The gateway's URL, or with --direct the API server's
    #[arg(long, value_name = "URL", value_parser = https_url)]
    server: String,
    /// How long the certificate lasts
    #[arg(long, value_name = "DURATION", default_value = "8h", value_parser = |text: &str| Interval::try_from(json!(text)))]
    ttl: Interval,
    /// Sign with the cluster's CA, to reach the API server without the gateway. Nothing can revoke it
    #[arg(long)]
    direct: bool,
}

fn host(text: &str) -> Result<String, &'static str> {
    let name = rustls::pki_types::ServerName::try_from(text.strip_prefix("*.").unwrap_or(text));
    // An address is normalised to the form in which a certificate gives it back.
    let address = text.parse::<std::net::IpAddr>();
    name.map(|_| address.map_or_else(|_| text.to_owned(), |address| address.to_string()))
        .or(Err("write a DNS name or an IP address, with no scheme or port"))
}

pub fn https_url(text: &str) -> Result<String, String> {
    let (endpoint, _) = Endpoint::parse(text, None)?;
    if endpoint.is_tls() {
        Ok(text.trim_end_matches('/').to_owned())
    } else {
        Err("must start with https://".to_owned())
    }
}

pub fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Create {
            pki,
            hosts,
            control_plane_hosts,
            api_server,
            super_admin,
            components,
            serving_only,
        } => {
            let plan = Plan {
                gateway_hosts: &hosts,
                control_plane_hosts: &control_plane_hosts,
                api_server: &api_server,
                has_super_admin: super_admin,
                has_components: components,
                is_serving_only: serving_only,
            };
            let (folder, mut lines) = (Folder(pki.dir), Vec::new());
            let created = folder.create(&plan, |file| lines.push(format!("created {file}")));
            if lines.is_empty() && created.is_ok() {
                lines.push("nothing was missing".to_owned());
            }
            print::lines(lines)?;
            created?;
            warn_of_kept(&folder, &plan)
        }
        Command::Inspect { pki, output } => inspect(&Folder(pki.dir), output),
        Command::Renew { pki, names, new_key } => renew(&Folder(pki.dir), &names, new_key),
        Command::Kubeconfig(arguments) => kubeconfig(arguments),
    }
}

/// A certificate that was there already may not be what was asked for.
fn warn_of_kept(folder: &Folder, plan: &Plan<'_>) -> Result<(), Failure> {
    let warn = |name: &str, fault: &str| {
        eprintln!("warning: {name}.crt was kept, {fault}; delete it to have it made anew");
    };
    for (profile, wanted) in
        [(layout::GATEWAY_SERVER, plan.gateway_hosts), (layout::API_SERVER, plan.control_plane_hosts)]
    {
        if wanted.is_empty() {
            continue;
        }
        let held = folder.describe(profile.file)?.0.hosts;
        for host in wanted.iter().filter(|host| !held.contains(host)) {
            warn(profile.file, &format!("and lacks {host}"));
        }
    }
    for leaf in layout::OPERATED.iter().flat_map(|(_, leaves)| *leaves) {
        if folder.describe(leaf.file).is_ok_and(|(_, signer)| signer.is_none()) {
            warn(leaf.file, "but no CA here has signed it");
        }
    }
    Ok(())
}

fn inspect(folder: &Folder, output: Output) -> Result<(), Failure> {
    let (now, mut certificates) = (Timestamp::now(), Vec::new());
    for name in folder.names()? {
        let mut entry = json!({"name": name});
        match folder.describe(&name) {
            Err(error) => entry["state"] = error.to_string().into(),
            Ok((description, signer)) => {
                let state = match folder.key_matches(&name) {
                    Some(false) => "does not match its key",
                    _ if description.not_after < now => "expired",
                    _ if now < description.not_before => "not valid yet",
                    _ if description.is_due(now) => "expires soon",
                    _ => "valid",
                };
                json_patch::merge(&mut entry, &json!(description));
                json_patch::merge(&mut entry, &json!({"signedBy": signer, "state": state}));
            }
        }
        certificates.push(entry);
    }
    if output == Output::Json {
        return print::json(&json!({"certificates": certificates}));
    }
    let row = |entry: &Value| {
        let hosts: Vec<&str> =
            entry["hosts"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        json!({"cells": [entry["name"], entry["signedBy"], entry["notAfter"], entry["state"], entry["subject"], hosts.join(",")]})
    };
    let columns =
        json!(["name", "ca", "expires", "state", "subject", "hosts"].map(|name| json!({"name": name})));
    print::lines(print::aligned(&columns, &certificates.iter().map(row).collect::<Vec<_>>()))
}

fn renew(folder: &Folder, named: &[String], with_new_key: bool) -> Result<(), Failure> {
    let known = folder.names()?;
    let mut names: Vec<String> = named.iter().map(|name| name.trim_end_matches(".crt").to_owned()).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
        let known = known.join(", ");
        return Err(Failure::Usage(format!("there is no certificate {unknown:?}; the folder has: {known}")));
    }
    if names.is_empty() {
        for name in known {
            match folder.describe(&name) {
                Ok((own, _)) if !own.is_due(Timestamp::now()) => {}
                Ok((own, _)) if own.is_authority => {
                    eprintln!(
                        "warning: the CA {name} is due; name it to renew it, and then hand it out anew"
                    );
                }
                Ok(_) => names.push(name),
                Err(error) => eprintln!("warning: {error}"),
            }
        }
    }
    if names.is_empty() {
        return print::lines(["nothing was renewed".to_owned()]);
    }
    // One that fails must not leave the others to expire.
    let mut failures = Vec::new();
    for name in names {
        match folder.renew(&name, with_new_key) {
            Ok(()) => print::lines([format!("renewed {name}")])?,
            Err(error @ PkiError::NotRenewable { .. }) => failures.push(error.to_string()),
            Err(error) => failures.push(format!("{name} cannot be renewed: {error}")),
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

fn kubeconfig(Kubeconfig { pki, user, groups, server, ttl, direct }: Kubeconfig) -> Result<(), Failure> {
    let user = User { name: user, groups, ..User::default() };
    user.check_fits_headers().map_err(|why| Failure::Usage(why.to_owned()))?;
    if ttl.whole_seconds() == 0 {
        return Err(Failure::Usage("--ttl must be at least 1s".to_owned()));
    }
    let (signer, trusted) = if direct {
        (layout::CLUSTER_CA, layout::CLUSTER_CA)
    } else {
        (layout::CLIENT_CA, layout::GATEWAY_CA)
    };
    let (folder, key) = (Folder(pki.dir), KeyPair::generate()?);
    let certificate =
        pki::client_certificate(&user.name, &user.groups, &key, &folder.authority(signer.file)?, ttl.0)?;
    let trusted = encode_certificates(&folder.certificates(trusted.file)?);
    let [trusted, certificate, key] =
        [trusted, certificate, key.serialize_pem()].map(|pem| BASE64_STANDARD.encode(pem));
    let mut cluster = json!({"server": server, "certificate-authority-data": trusted});
    if direct {
        cluster["tls-server-name"] = "kubernetes".into();
    }
    let credential = json!({"client-certificate-data": certificate, "client-key-data": key});
    let kubeconfig = pki::kubeconfig(&user.name, cluster, credential);
    Ok(std::io::stdout().write_all(to_yaml(&[kubeconfig])?.as_bytes())?)
}
