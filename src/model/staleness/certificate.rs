//! Which certificate a container may hold. One that reads `tls.crt` at its start keeps that one through renewals.

use jiff::Timestamp;

use super::container::{Evidence, Freshness};
use super::pods::PodStaleness;
use super::{CLOSE_CALL, stamp};
use crate::model::index::pods::PodGroup;
use crate::model::resource::certificate::{Certificate, KEY, OTHER_FORMATS, Validity};
use crate::model::resource::data_keys::Presence;
use crate::model::resource::pod::Pod;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::secret::Secret;
use crate::model::resource::stamp::Replaced;

/// The most renewals that a stamp tells apart.
const MAX_REPLACED: usize = 6;
/// What those and the present certificate take in a stamp.
pub const BYTES: usize = 700;

/// A pod that may hold an earlier certificate than its Secret has.
pub struct Older<'a> {
    pub pod: &'a Pod,
    /// `None` where nothing tells which.
    pub validity: Option<Validity>,
}

pub fn has_certificate(secret: &Secret) -> bool {
    has_key(secret, KEY)
}

fn has_key(secret: &Secret, key: &str) -> bool {
    matches!(secret.data_keys.presence(key), Presence::Present | Presence::Likely)
}

/// From the data where that was read, and otherwise from a stamp that is current.
pub fn present(secret: &Secret) -> Option<Certificate> {
    let stamped = || secret.stamp()?.ok().filter(|stamp| stamp.bound == secret.bound)?.certificate;
    if has_certificate(secret) { secret.certificate.as_deref().copied().or_else(stamped) } else { None }
}

/// The earlier certificates, oldest first.
fn replaced(secret: &Secret) -> Vec<Replaced> {
    let Some(Ok(mut stamp)) = secret.stamp() else { return Vec::new() };
    // The webhook was down for a renewal, and the stamp still has the certificate from before it.
    if let (Some(Certificate::Dated(validity)), Some(at)) = (stamp.certificate, secret.bound)
        && stamp.bound != secret.bound
        && secret.certificate.as_deref().is_some_and(|actual| *actual != Certificate::Dated(validity))
    {
        stamp.replaced.push(Replaced { at, validity });
    }
    stamp.replaced
}

/// The list for the stamp after an update. `renewed_at` is present when that changes `tls.crt`.
pub(super) fn replaced_after(old: &Secret, renewed_at: Option<Timestamp>) -> Vec<Replaced> {
    let mut all = replaced(old);
    all.extend(
        renewed_at.zip(present(old).and_then(Certificate::validity)).map(|(at, validity)| Replaced { at, validity }),
    );
    // A container from either of two merged periods is given the earlier end.
    while all.len() > MAX_REPLACED {
        let oldest = all.remove(0);
        all[0].validity = std::cmp::min_by_key(oldest.validity, all[0].validity, |validity| validity.until);
    }
    all
}

pub fn older<'a>(group: &PodGroup<'a>, staleness: &PodStaleness) -> Vec<Older<'a>> {
    let (Some(change), Some(stored)) = (&staleness.change, &staleness.secret.stored) else { return Vec::new() };
    let replaced = replaced(stored);
    if replaced.is_empty() && !has_certificate(stored) {
        return Vec::new();
    }
    let other_formats = OTHER_FORMATS.into_iter().filter(|key| has_key(stored, key));
    let change = change.clone().only(KeysRead::named(other_formats.chain([KEY])));
    let present = present(stored).and_then(Certificate::validity);
    let mut older = Vec::new();
    for judged in group.pods.iter().filter(|pod| !pod.draining).filter_map(|pod| change.judge(group.workload, pod)) {
        let Some(started) = judged.started.filter(|_| judged.freshness() >= Freshness::PossiblyStale) else { continue };
        let held = match judged.evidence {
            Evidence::StartedOnOldFiles(_) | Evidence::MayHaveCachedCopy => replaced.last(),
            _ => replaced.iter().find(|each| started.duration_since(each.at) <= CLOSE_CALL),
        };
        let held = held.map(|each| each.validity);
        // An issuer may date a certificate back, but nobody can do that to the Secret's creation.
        let known_since = held.or(present).map(|oldest_known| oldest_known.from).max(stored.created);
        // A restart would not move an end that the present certificate shares.
        let ends_sooner = |held: Validity| present.is_none_or(|present| held.until < present.until);
        if held.or(present).and(known_since).is_some_and(|time| time.duration_since(started) > CLOSE_CALL) {
            older.push(Older { pod: judged.pod, validity: None });
        } else if held.is_some_and(ends_sooner) {
            older.push(Older { pod: judged.pod, validity: held });
        }
    }
    older
}

/// Whether the stamp is from a release that kept no dates.
pub(super) fn is_unstamped(secret: &Secret, stamp: &stamp::Stamp) -> bool {
    has_certificate(secret) && stamp.certificate.is_none()
}

#[cfg(test)]
mod tests;
