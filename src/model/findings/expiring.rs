//! `expiring`: a certificate that a Secret or a running container holds is about to end.

use jiff::Timestamp;

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use super::stale::remedy;
use crate::model::resource::certificate::{Certificate, Validity};
use crate::model::resource::object::Object;
use crate::model::staleness::certificate::{self, Older};
use crate::model::staleness::pods::PodStaleness;
use crate::model::text::some_of;

pub fn check(case: &Case) -> Vec<Finding> {
    let of_pods = checked(case).filter_map(|staleness| of_pods(case, staleness));
    of_pods.chain(of_secret(case)).collect()
}

/// When a finding may appear, or become an error, with nothing but time.
pub fn next_change(case: &Case) -> Option<Timestamp> {
    let held = case
        .pod_group
        .iter()
        .flat_map(|group| checked(case).flat_map(|staleness| certificate::older(group, staleness)));
    let all = held.filter_map(|older| older.validity).chain(own_validity(case));
    let times = all.flat_map(|validity| [validity.warn_at(case.cx.policy.expiry_warning), validity.until]);
    times.filter(|&time| time > case.cx.now).min()
}

fn checked<'a>(case: &'a Case) -> impl Iterator<Item = &'a PodStaleness<'a>> {
    case.staleness_by_secret.iter().filter(|staleness| staleness.exemption.is_none())
}

fn own_validity(case: &Case) -> Option<Validity> {
    let (Object::Secret(stored), Some(secret)) = (case.object, case.target()) else { return None };
    certificate::present(stored).and_then(Certificate::validity).filter(|_| case.cx.is_managed(secret))
}

fn ends(until: Timestamp, now: Timestamp) -> String {
    format!("{} at {until}", if until <= now { "ended" } else { "ends" })
}

fn of_secret(case: &Case) -> Option<Finding> {
    let (id, now) = (case.object.id(), case.cx.now);
    let Validity { until, .. } = own_validity(case).filter(|validity| case.cx.is_expiring(*validity))?;
    let finding =
        Finding::new(id, Code::Expiring, format!("its certificate {}", ends(until, now)), Fix::RenewCertificate);
    Some(finding.about(&id.name).ending(until, now))
}

fn of_pods(case: &Case, staleness: &PodStaleness) -> Option<Finding> {
    let (group, name, now) = (case.pod_group.as_ref()?, &staleness.secret.name, case.cx.now);
    let mut older = certificate::older(group, staleness);
    older.retain(|Older { validity, .. }| validity.is_none_or(|validity| case.cx.is_expiring(validity)));
    let until = older.iter().filter_map(|each| each.validity).map(|validity| validity.until).min();
    let pods = Vec::from_iter(older.iter().map(|each| each.pod.id.name.clone()));
    let who = some_of(&pods);
    let message = match until {
        _ if pods.is_empty() => return None,
        Some(until) => format!("{who} may hold an earlier certificate of Secret {name}, which {}", ends(until, now)),
        None => format!(
            "{who} started before the certificate of Secret {name} was issued, and may hold an older one whose end is unknown"
        ),
    };
    let fix = remedy(group, staleness, case.failing_against_restart(staleness), case.cx);
    let finding = Finding { pods, ..Finding::new(group.id, Code::Expiring, message, fix).about(name) };
    Some(match until {
        Some(until) => finding.ending(until, now),
        None => finding,
    })
}
