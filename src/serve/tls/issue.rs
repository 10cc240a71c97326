//! Making a CA and the certificates that it signs.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use time::OffsetDateTime;
use x509_parser::certificate::X509Certificate;

/// Allows for an API server whose clock is behind ours.
pub const BACKDATE: SignedDuration = SignedDuration::from_hours(1);

/// A certificate and its private key, in PEM.
#[derive(Clone, PartialEq)]
pub struct CertificateAndKey {
    pub certificate: String,
    pub key: String,
}

impl CertificateAndKey {
    pub fn new_ca(now: Timestamp, validity: SignedDuration) -> Result<Self> {
        let key = KeyPair::generate()?;
        // Two CAs share a bundle during a rotation, so each has a name of its own.
        let name = format!("secretwire CA {:016x}", fastrand::u64(..));
        let mut params = params(&name, Vec::new(), now, now.checked_add(validity)?)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Ok(Self { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// A serving certificate under this CA. It expires when the CA does, and never later.
    pub fn issue(&self, hosts: &[String], now: Timestamp) -> Result<Self> {
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)?;
        let key = KeyPair::generate()?;
        let mut params = params("secretwire", hosts.to_vec(), now, validity(&self.certificate)?.1)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        Ok(Self { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }
}

fn params(name: &str, hosts: Vec<String>, now: Timestamp, until: Timestamp) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = OffsetDateTime::from_unix_timestamp(now.checked_sub(BACKDATE)?.as_second())?;
    params.not_after = OffsetDateTime::from_unix_timestamp(until.as_second())?;
    Ok(params)
}

fn inspect<T>(pem: &str, read: impl FnOnce(&X509Certificate) -> T) -> Result<T> {
    let mut blocks = x509_parser::pem::Pem::iter_from_buffer(pem.as_bytes()).map_while(Result::ok);
    let block = blocks.find(|block| block.label == "CERTIFICATE").context("it holds no PEM certificate")?;
    Ok(read(&block.parse_x509().context("it holds no X.509 certificate")?))
}

/// When the first certificate in this PEM begins and ends.
pub fn validity(pem: &str) -> Result<(Timestamp, Timestamp)> {
    let validity = inspect(pem, |certificate| certificate.validity().clone())?;
    Ok((
        Timestamp::from_second(validity.not_before.timestamp())?,
        Timestamp::from_second(validity.not_after.timestamp())?,
    ))
}

pub fn is_ca(pem: &str) -> bool {
    inspect(pem, |certificate| certificate.is_ca()).unwrap_or(false)
}

/// Checks a name that a certificate is to be made out to.
pub fn parse_host(host: &str) -> Result<String> {
    let name = host.strip_prefix("*.").unwrap_or(host);
    ensure!(
        rustls::pki_types::ServerName::try_from(name).is_ok(),
        "expected a DNS name or an IP address, with no scheme or port"
    );
    Ok(host.to_owned())
}
