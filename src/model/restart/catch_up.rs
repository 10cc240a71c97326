//! Which lagging Secrets `serve` makes ESO sync. The first Secret that gets a new value brings the others along.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::credential::lag::Lag;
use crate::model::credential::status::Status;
use crate::model::policy::Inject;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::pod_spec::KeysRead;

/// The least time between two forced syncs of one ExternalSecret.
const PAUSE: SignedDuration = SignedDuration::from_mins(1);
/// The same while its consumers fail, and another Secret has changed again since.
const URGENT_PAUSE: SignedDuration = SignedDuration::from_secs(5);
/// Over all ExternalSecrets, to spare the provider.
const MAX_PER_SECOND: usize = 20;

/// The rotations that this ExternalSecret has missed, or may have. There are none for any other object.
pub fn lags(status: &Status, writer: &Id) -> Vec<Lag> {
    let Some(Object::ExternalSecret(view)) = status.graph.clusters[0].index.get(writer) else { return Vec::new() };
    let keys = view.target_id().into_iter().flat_map(|secret| status.graph.keys(0, &secret, &KeysRead::All));
    let lags = keys.flat_map(|key| status.graph.lags(&key, &key.origins));
    lags.filter(|lag| lag.subject() == writer && (lag.ahead.has_rotated() || is_urgent(status, lag))).collect()
}

fn is_urgent(status: &Status, lag: &Lag) -> bool {
    let fails_for_the_lag = status.judge_key(&lag.key).is_some_and(|old| !old.failing.is_empty());
    (fails_for_the_lag || status.fails_on_last_change(&lag.key)) && status.sync_halted_by(lag).is_none()
}

/// Those among the candidates to force now, the most urgent first. It notes them in `forced_at`.
pub fn due<'a>(
    status: &Status,
    candidates: impl Iterator<Item = &'a Id>,
    heals: bool,
    forced_at: &mut BTreeMap<Id, Timestamp>,
) -> Vec<Lag> {
    let now = status.graph.now;
    forced_at.retain(|_, time| now.duration_since(*time).abs() < PAUSE);
    let mut due = Vec::new();
    for id in candidates {
        let mut lags = lags(status, id).into_iter().filter(|lag| is_ours_to_force(status, lag, heals));
        due.extend(lags.find_map(|lag| {
            let is_urgent = is_urgent(status, &lag);
            let has_rested = forced_at.get(id).is_none_or(|&time| {
                is_urgent && lag.ahead.changed_by() > time && now.duration_since(time) >= URGENT_PAUSE
            });
            // The value cannot work anywhere before its server has it.
            let feeds_server =
                || status.consumers(0, &lag.key.secret).iter().any(|group| group.restart_options().is_first);
            (has_rested && (is_urgent || feeds_server() || status.works(&lag.ahead))).then_some((!is_urgent, lag))
        }));
    }
    due.sort_by_key(|&(can_wait, _)| can_wait);
    let just_forced =
        forced_at.values().filter(|&&time| now.duration_since(time) < SignedDuration::from_secs(1)).count();
    let due = Vec::from_iter(due.into_iter().map(|(_, lag)| lag).take(MAX_PER_SECOND.saturating_sub(just_forced)));
    forced_at.extend(due.iter().map(|lag| (lag.subject().clone(), now)));
    due
}

fn is_ours_to_force(status: &Status, lag: &Lag, heals: bool) -> bool {
    let (secret, Some(cx)) =
        (status.graph.secret(0, &lag.key.secret), status.context(0, &lag.key.secret.namespace).of_serve())
    else {
        return false;
    };
    let restarts_here = cx.delivers() || (heals && cx.inject_mode() == Inject::On);
    let is_safe =
        lag.writer.as_ref().is_some_and(|writer| writer.is_safe_to_force(cx.now) && !writer.annotations.is_ignored());
    restarts_here && is_safe && cx.is_managed(&secret) && !secret.annotations().is_ignored()
}
