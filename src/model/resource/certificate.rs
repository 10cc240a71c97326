//! The dates of the certificate in a Secret's `tls.crt`. Nothing else of it is kept.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use x509_parser::prelude::{FromDer, X509Certificate};

pub const KEY: &str = "tls.crt";
/// cert-manager writes the same certificate to these keys too, for programs that need another format.
pub const OTHER_FORMATS: [&str; 3] = ["tls-combined.pem", "keystore.p12", "keystore.jks"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Certificate {
    Unreadable,
    #[serde(untagged)]
    Dated(Validity),
}

/// For a chain, that of the certificate which ends first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validity {
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Certificate {
    /// From a value of `data`, which is PEM in base64.
    pub fn read(value: &str) -> Self {
        let pem = BASE64_STANDARD.decode(value).unwrap_or_default();
        Validity::of_chain(&String::from_utf8_lossy(&pem)).map_or(Self::Unreadable, Self::Dated)
    }

    pub fn validity(self) -> Option<Validity> {
        match self {
            Self::Dated(validity) => Some(validity),
            Self::Unreadable => None,
        }
    }
}

impl Validity {
    /// `None` if any link cannot be read, since that one may end first. Blocks of other types are passed over.
    ///
    /// A PEM reader would skip a block that does not begin its line, and so give a later end than the true one.
    fn of_chain(pem: &str) -> Option<Self> {
        let mut chain = Vec::new();
        for block in pem.split("BEGIN CERTIFICATE-----").skip(1) {
            let (encoded, _) = block.split_once("-----END")?;
            let der = BASE64_STANDARD.decode(String::from_iter(encoded.split_whitespace())).ok()?;
            let (_, certificate) = X509Certificate::from_der(&der).ok()?;
            // RFC 5280 has the last second of the year 9999 for "never", which is past the last timestamp.
            let [from, until] = [certificate.validity.not_before, certificate.validity.not_after]
                .map(|time| Timestamp::from_second(time.timestamp().min(Timestamp::MAX.as_second())));
            chain.push(Self { from: from.ok()?, until: until.ok()? });
        }
        chain.into_iter().min_by_key(|link| link.until)
    }

    /// A short-lived certificate is warned of only in the last tenth of its life, by when it should have been renewed.
    pub fn warn_at(self, warning: SignedDuration) -> Timestamp {
        let notice = warning.min(self.until.duration_since(self.from) / 10).max(SignedDuration::ZERO);
        self.until.checked_sub(notice).unwrap_or(self.until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::{at, certificate};

    fn read(text: &str) -> Option<Timestamp> {
        Some(Certificate::read(&BASE64_STANDARD.encode(text)).validity()?.until)
    }

    #[test]
    fn a_chain_ends_with_its_earliest_certificate_however_it_was_saved() {
        let (leaf, issuer) = (certificate(0, 900), certificate(-500, 600));
        let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
        let chain = format!("{leaf}{issuer}");
        let texts = [
            format!("{issuer}\n{leaf}"),
            chain.replace('\n', "\r\n"),
            format!("\u{feff}{issuer}{leaf}"),
            format!("{leaf}  {}", issuer.replace('\n', "\n  ")),
            format!("{leaf}\t{issuer}"),
            format!("{leaf}\u{feff}{issuer}"),
            format!("{}{issuer}", leaf.trim_end()),
            chain.replace('\n', " "),
            format!("subject=CN = shop\n{key}{}", chain.trim_end()),
        ];
        for text in texts {
            assert_eq!(read(&text), Some(at(600)), "{text}");
        }
        for text in ["", "no certificate", &key, &chain[..chain.len() - 80], &chain.replace("MII", "AAA")] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
