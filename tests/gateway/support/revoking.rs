//! A CA that also publishes revocation lists.

use std::path::PathBuf;

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType, IsCa,
    KeyIdMethod, KeyPair, KeyUsagePurpose, RevokedCertParams, SigningKey,
};
use time::{Duration, OffsetDateTime};

use super::der;
use super::pki::{Leaf, pem};
use super::scratch::{Folder, unique};

pub struct RevokingAuthority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    pub file: PathBuf,
}

impl RevokingAuthority {
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, unique("ca"));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        Self { file: Folder::new("ca").write("ca.crt", issuer.pem()), issuer }
    }

    /// For `alice` of the staff.
    pub fn issue(&self, serial: u64) -> Leaf {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "alice");
        params.distinguished_name.push(DnType::OrganizationName, "staff");
        params.serial_number = Some(serial.into());
        params.use_authority_key_identifier_extension = true;
        leaf(params.signed_by(&key, &self.issuer).unwrap().der().to_vec(), key.serialize_der())
    }

    /// With no version field and no extensions, as `openssl x509 -req` long made them.
    pub fn issue_v1(&self) -> Leaf {
        let modern = self.issue(1);
        let [signed, algorithm, _] = der::children(&modern.chain[0])[..] else { panic!("not a certificate") };
        let signed = der::element(der::SEQUENCE, &der::children(signed)[1..7].concat());
        let signature = [vec![0], self.issuer.key().sign(&signed).unwrap()].concat();
        let parts = [&signed, algorithm, &der::element(der::BIT_STRING, &signature)].concat();
        leaf(der::element(der::SEQUENCE, &parts), modern.pkcs8)
    }

    /// In DER, due to be replaced `due` seconds from now.
    pub fn list(&self, serials: &[u64], due: i64) -> Vec<u8> {
        let now = OffsetDateTime::now_utc();
        let entry = |serial: &u64| RevokedCertParams {
            serial_number: (*serial).into(),
            revocation_time: now,
            reason_code: None,
            invalidity_date: None,
        };
        let params = CertificateRevocationListParams {
            this_update: now - Duration::DAY,
            next_update: now + Duration::seconds(due),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: serials.iter().map(entry).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        params.signed_by(&self.issuer).unwrap().der().to_vec()
    }
}

fn leaf(certificate: Vec<u8>, pkcs8: Vec<u8>) -> Leaf {
    let folder = Folder::new("leaf");
    Leaf {
        cert_file: folder.write("tls.crt", pem("CERTIFICATE", &certificate)),
        key_file: folder.write("tls.key", pem("PRIVATE KEY", &pkcs8)),
        chain: vec![certificate.into()],
        pkcs8,
    }
}
