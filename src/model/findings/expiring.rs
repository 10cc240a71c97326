//! `expiring`: a certificate that a Secret or a running container holds is about to end.

use jiff::Timestamp;

use super::advice;
use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::credential::status::Status;
use crate::model::index::pods::PodGroup;
use crate::model::policy::Context;
use crate::model::resource::certificate::{Certificate, Validity};
use crate::model::resource::object::Object;
use crate::model::staleness::certificate::{self, Older};
use crate::model::staleness::pods::PodStaleness;
use crate::model::text::some_of;

pub fn check(case: &Case) -> Vec<Finding> {
    let of_pods =
        case.checked_secrets().filter_map(|(status, group, staleness)| of_pods(status, group, staleness, case.cx));
    of_pods.chain(of_secret(case)).collect()
}

/// When a finding may appear, or become an error, with nothing but time.
pub fn next_change(case: &Case) -> Option<Timestamp> {
    let held = case.checked_secrets().flat_map(|(_, group, staleness)| certificate::older(group, staleness));
    let all = held.filter_map(|older| older.validity).chain(own_validity(case));
    let times = all.flat_map(|validity| [validity.warn_at(case.cx.policy.expiry_warning), validity.until]);
    times.filter(|&time| time > case.cx.now).min()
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
    let fix = Fix::plain("find out why its issuer has not renewed the certificate");
    let finding = Finding::new(id, Code::Expiring, format!("its certificate {}", ends(until, now)), fix);
    Some(finding.about(&id.name).ending(until, now))
}

fn of_pods(status: &Status, group: &PodGroup, staleness: &PodStaleness, cx: &Context) -> Option<Finding> {
    let (name, now) = (&staleness.secret.name, cx.now);
    let mut older = certificate::older(group, staleness);
    older.retain(|Older { validity, .. }| validity.is_none_or(|validity| cx.is_expiring(validity)));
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
    let fix = advice::for_old_pods(status, 0, group, staleness);
    let ends_before_window = |until| {
        matches!(fix, Fix::AwaitWindow(_))
            && !group.restart_options().window_opens_before(&cx.policy.pace_of_serve().windows, now, until)
    };
    let is_urgent = until.is_some_and(|until| until <= now || ends_before_window(until));
    Some(Finding {
        pods,
        expires_at: until,
        is_urgent,
        ..Finding::new(group.id, Code::Expiring, message, fix).about(name)
    })
}
