//! A real OpenLDAP server, which insists on TLS.

use std::net::TcpStream;
use std::path::Path;

use ldap3::{LdapConnAsync, LdapConnSettings};
use rustls::ClientConfig;

use super::pki::{pki, provider};
use super::port::Port;
use super::process::{Process, command};
use super::scratch::{Folder, repository};
use super::wait::finish;

pub const BASE: &str = "dc=example";
pub const MANAGER: &str = "cn=manager,dc=example";
pub const MANAGER_PASSWORD: &str = "managers-password";

pub struct Slapd {
    pub process: Process,
    /// For `ldaps://`, and for StartTLS.
    ports: [Port; 2],
}

impl Slapd {
    pub fn start() -> Self {
        let (folder, ports, unpacked) =
            (Folder::new("slapd"), [Port::reserve(), Port::reserve()], repository(".tools/debian/files"));
        let root = if unpacked.join("etc/ldap/schema").exists() { &unpacked } else { Path::new("/") };
        let quoted = |path: &Path| format!("\"{}\"", path.display());
        let schemas = ["core", "cosine", "inetorgperson"].map(|name| {
            format!("include {}\n", quoted(&root.join(format!("etc/ldap/schema/{name}.schema"))))
        });
        let config = format!(
            "{}# As 389 Directory Server has it.\nattributetype ( 2.16.840.1.113730.3.1.610 NAME 'nsAccountLock' SYNTAX 1.3.6.1.4.1.1466.115.121.1.15 )\n\
             modulepath {}\nmoduleload back_mdb.so\nTLSCertificateFile {}\nTLSCertificateKeyFile {}\nsecurity tls=1\n\
             # So that a bind with a name and no password succeeds, as it does on Active Directory.\nallow bind_anon_dn\n\
             database mdb\ndbnosync\nsuffix {BASE}\nrootdn {MANAGER}\nrootpw {MANAGER_PASSWORD}\ndirectory {}\n\
             access to attrs=userPassword by anonymous auth\naccess to * by * none\n",
            schemas.concat(),
            quoted(&root.join("usr/lib/ldap")),
            quoted(&pki().server.cert_file),
            quoted(&pki().server.key_file),
            quoted(&folder.0),
        );
        let mut slapd = command("slapd");
        let urls = format!("ldaps://{} ldap://{}", ports[0].address(), ports[1].address());
        slapd.args(["-d", "none", "-h", &urls, "-f"]).arg(folder.write("slapd.conf", config));
        let mut slapd = Self { process: Process::spawn(slapd), ports };
        let address = slapd.ports[0].address();
        slapd.process.wait_for("slapd listens", |_| TcpStream::connect(address).ok());
        slapd.add(
            BASE,
            &[("objectClass", &["dcObject", "organization"]), ("dc", &["example"]), ("o", &["Example"])],
        );
        slapd
    }

    pub fn urls(&self) -> [String; 2] {
        [format!("ldaps://{}", self.ports[0].address()), format!("ldap://{}", self.ports[1].address())]
    }

    /// Gives the entry's name.
    pub fn person(&self, uid: &str, password: &str) -> String {
        let dn = format!("uid={},{BASE}", ldap3::dn_escape(uid));
        self.add(
            &dn,
            &[
                ("objectClass", &["inetOrgPerson", "extensibleObject"]),
                ("uid", &[uid]),
                ("cn", &["Some One"]),
                ("sn", &["One"]),
                ("userPassword", &[password]),
            ],
        );
        dn
    }

    /// Gives the entry's name.
    pub fn group(&self, name: &str, members: &[&str]) -> String {
        let dn = format!("cn={},{BASE}", ldap3::dn_escape(name));
        self.add(&dn, &[("objectClass", &["groupOfNames"]), ("cn", &[name]), ("member", members)]);
        dn
    }

    pub fn disable(&self, dn: &str) {
        let lock = vec![ldap3::Mod::Add("nsAccountLock", ["TRUE"].into())];
        finish("the change", async { self.manager().await.modify(dn, lock).await?.success() }).unwrap();
    }

    pub fn delete(&self, dn: &str) {
        finish("the deletion", async { self.manager().await.delete(dn).await?.success() }).unwrap();
    }

    fn add(&self, dn: &str, attributes: &[(&str, &[&str])]) {
        let attributes =
            attributes.iter().map(|(name, values)| (*name, values.iter().copied().collect())).collect();
        finish("the new entry", async { self.manager().await.add(dn, attributes).await?.success() }).unwrap();
    }

    async fn manager(&self) -> ldap3::Ldap {
        let tls =
            ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
        let settings = LdapConnSettings::new()
            .set_config(tls.with_root_certificates(pki().cluster.roots()).with_no_client_auth().into());
        let (connection, mut ldap) = LdapConnAsync::with_settings(settings, &self.urls()[0]).await.unwrap();
        tokio::spawn(connection.drive());
        ldap.simple_bind(MANAGER, MANAGER_PASSWORD).await.unwrap().success().unwrap();
        ldap
    }
}
