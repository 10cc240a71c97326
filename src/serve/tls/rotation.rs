//! The life of the self-managed CA, as a pure state machine that every replica runs.
//!
//! ```text
//! {current} ─half-life─> {current, next} ─every bundle has had next for a while─> {retiring, current} ─> {current}
//! ```

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};

use super::issue::{self, BACKDATE, CertificateAndKey};
use super::serving::certified;

/// How long every API server is given to take up a new bundle.
pub const SETTLE: SignedDuration = SignedDuration::from_secs(5);
/// How long every replica is given to take up a new CA, at most.
const OVERLAP: SignedDuration = SignedDuration::from_hours(1);
const FORMAT: u32 = 1;
const KEYS: [&str; 7] = ["format", "current.crt", "current.key", "next.crt", "next.key", "retiring.crt", "retire-at"];
const END_OF_CERTIFICATE: &str = "-----END CERTIFICATE-----";

/// What the replicas share, in one Secret.
#[derive(Clone, Default, PartialEq)]
pub struct Authorities {
    /// Signs what is served. There is none until the first CA is published.
    pub current: Option<CertificateAndKey>,
    next: Option<CertificateAndKey>,
    /// Certificates, in PEM, that some replica may still serve under.
    retiring: Vec<String>,
    retire_at: Option<Timestamp>,
}

impl Authorities {
    pub fn bundle(&self) -> String {
        let live = self.current.iter().chain(&self.next).map(|pair| &pair.certificate);
        live.chain(&self.retiring).map(String::as_str).collect()
    }

    pub fn encode(&self) -> BTreeMap<String, String> {
        let mut data = BTreeMap::from([("format".to_owned(), FORMAT.to_string())]);
        for (name, pair) in [("current", &self.current), ("next", &self.next)] {
            data.extend(pair.iter().map(|pair| (format!("{name}.crt"), pair.certificate.clone())));
            data.extend(pair.iter().map(|pair| (format!("{name}.key"), pair.key.clone())));
        }
        data.extend((!self.retiring.is_empty()).then(|| ("retiring.crt".to_owned(), self.retiring.concat())));
        data.extend(self.retire_at.map(|time| ("retire-at".to_owned(), time.to_string())));
        data
    }

    /// `None` when the data is damaged. A later release's format is an error, and must not be overwritten.
    pub fn decode(data: &BTreeMap<String, String>) -> Result<Option<Self>> {
        if let Some(format) = data.get("format").and_then(|text| text.parse::<u32>().ok()).filter(|&n| n > FORMAT) {
            bail!("it has format {format}, from a later release; delete it to start afresh");
        }
        let pair = |name: &str| {
            let (certificate, key) =
                (data.get(&format!("{name}.crt"))?.clone(), data.get(&format!("{name}.key"))?.clone());
            Some(CertificateAndKey { certificate, key })
                .filter(|pair| certified(pair).is_ok() && issue::is_ca(&pair.certificate))
        };
        let authorities = Self {
            current: pair("current"),
            next: pair("next"),
            retiring: certificates(data.get("retiring.crt").map_or("", String::as_str)).collect(),
            retire_at: data.get("retire-at").and_then(|time| time.parse().ok()),
        };
        // Whatever did not parse is missing when it is written out again.
        let again = authorities.encode();
        let is_whole = KEYS.iter().all(|&key| data.get(key) == again.get(key));
        Ok(Some(authorities).filter(|found| is_whole && (found.current.is_some() || found.next.is_some())))
    }
}

fn certificates(pem: &str) -> impl Iterator<Item = String> {
    let blocks = pem.split_inclusive(END_OF_CERTIFICATE).map(|block| format!("{}\n", block.trim()));
    blocks.filter(|block| issue::validity(block).is_ok())
}

fn has_expired(certificate: &str, now: Timestamp) -> bool {
    !issue::validity(certificate).is_ok_and(|(_, end)| now < end)
}

pub enum Step {
    /// Write the Secret, if nobody else has since it was read.
    Store(Authorities),
    /// Write this to every `caBundle`, likewise.
    Publish(String),
    /// Nothing to do until then, unless something changes.
    Wait(Timestamp),
}

/// One replica's part.
pub struct CaRotation {
    validity: SignedDuration,
    /// The CA of the certificate that this replica serves.
    pub serving: Option<String>,
    /// The next CA, and since when this replica has seen it in every bundle. No other replica's clock is relied on.
    published: Option<(String, Timestamp)>,
}

impl CaRotation {
    pub fn new(validity: SignedDuration) -> Self {
        Self { validity, serving: None, published: None }
    }

    /// `bundles` must have been read before `stored`. Then a replica that stalled can never publish an outdated
    /// bundle, as whoever moved on has changed the configuration since.
    pub fn step(&mut self, stored: Option<&Authorities>, bundles: &[String], now: Timestamp) -> Result<Step> {
        let Some(stored) = stored else {
            // The old key is gone, but replicas still serve under it: go on trusting it until the new CA takes over.
            let mut retiring: Vec<_> = bundles.iter().chain(&self.serving).flat_map(|pem| certificates(pem)).collect();
            retiring.retain(|certificate| !has_expired(certificate, now));
            retiring.sort();
            retiring.dedup();
            return Ok(Step::Store(Authorities { next: Some(self.new_ca(now)?), retiring, ..Authorities::default() }));
        };
        let renew_at = self.half_life(stored.next.as_ref().or(stored.current.as_ref()))?;
        if now >= renew_at {
            return Ok(Step::Store(Authorities { next: Some(self.new_ca(now)?), ..stored.clone() }));
        }
        let bundle = stored.bundle();
        if bundles.iter().any(|published| *published != bundle) {
            self.published = None;
            return Ok(Step::Publish(bundle));
        }
        let Some(next) = &stored.next else {
            return Ok(match stored.retire_at {
                Some(time) if now >= time => {
                    Step::Store(Authorities { retiring: Vec::new(), retire_at: None, ..stored.clone() })
                }
                time => Step::Wait(time.map_or(renew_at, |time| time.min(renew_at))),
            });
        };
        self.published.take_if(|(certificate, _)| *certificate != next.certificate);
        let switch_at = self.published.get_or_insert_with(|| (next.certificate.clone(), now)).1 + SETTLE;
        if now < switch_at {
            return Ok(Step::Wait(switch_at));
        }
        let mut retiring = stored.retiring.clone();
        retiring.extend(stored.current.iter().map(|pair| pair.certificate.clone()));
        let retire_at = (!retiring.is_empty()).then(|| now + OVERLAP.min(self.validity / 4));
        Ok(Step::Store(Authorities { current: Some(next.clone()), next: None, retiring, retire_at }))
    }

    fn new_ca(&self, now: Timestamp) -> Result<CertificateAndKey> {
        CertificateAndKey::new_ca(now, self.validity)
    }

    /// A CA made under a longer `--ca-validity` is renewed by the present one.
    fn half_life(&self, ca: Option<&CertificateAndKey>) -> Result<Timestamp> {
        let Some(ca) = ca else { return Ok(Timestamp::MIN) };
        let (start, end) = issue::validity(&ca.certificate)?;
        let issued = start + BACKDATE;
        Ok(issued + end.duration_since(issued).min(self.validity) / 2)
    }
}

#[cfg(test)]
mod tests;
