//! From the status of a credential to what a person should do. Findings and blockers all take their advice from here.
//!
//! | The containers are on              | Advice                                                      |
//! |------------------------------------|-------------------------------------------------------------|
//! | The old value, and their Secret lags | Sync that Secret                                            |
//! | The old value, and their Secret is new | Restart them, unless they are well and the new value fails |
//! | The new value, and fail            | Check the value, or the workload if the value works elsewhere |

use jiff::SignedDuration;

use super::command::{Action, Command};
use super::fix::{Fix, NoUseRestarting};
use crate::model::credential::lag::Lag;
use crate::model::credential::status::Status;
use crate::model::effect;
use crate::model::effect::risk::Risk;
use crate::model::index::pods::PodGroup;
use crate::model::policy::{Context, Policy};
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::kind::RestartMethod;
use crate::model::resource::pod::Pod;
use crate::model::resource::producer::{Producer, Producers};
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::{RolloutBlock, Workload};
use crate::model::staleness::pods::{Exemption, PodStaleness};
use crate::model::staleness::{self, Freshness, NoRestart};

pub fn for_lag(status: &Status, lag: &Lag) -> Fix {
    if let Some(failing) = status.sync_halted_by(lag).filter(|_| lag.writer.is_some()) {
        return Fix::HoldSync(failing);
    }
    let (secret, policy) =
        (status.graph.secret(lag.key.cluster, &lag.key.secret), &status.graph.clusters[lag.key.cluster].index.policy);
    lag.writer.as_ref().map_or(Fix::AwaitCopy, |writer| to_sync(writer, &secret, policy))
}

/// How to make an ExternalSecret write its Secret again, or a PushSecret its remote keys.
pub fn to_sync(writer: &ExternalSecret, secret: &SecretWithWriters, policy: &Policy) -> Fix {
    let rewrites = writer.target.is_some() && secret.stored.is_some();
    let fix = match writer.setting_against_sync() {
        _ if rewrites && secret.is_immutable() => Fix::AvoidImmutable.where_it_lasts(writer),
        Some(setting) if rewrites => Fix::AllowRefresh(setting).where_it_lasts(writer),
        _ if writer.failure.is_some() => {
            return Fix::Describe(Command::new(Action::Describe(writer.id.clone()), policy));
        }
        _ => Fix::with_command("to sync it now, run", Action::ForceSync(writer.forcing()), policy),
    };
    if writer.has_generator {
        Fix::Regenerates { writer: writer.id.clone(), edit: Box::new(fix), instead: None }
    } else {
        fix
    }
}

/// For pods that fail on what their Secret has now.
pub fn for_failure(status: &Status, cluster: usize, group: &PodGroup, staleness: &PodStaleness) -> Fix {
    let (secret, policy) = (&staleness.secret, &status.graph.clusters[cluster].index.policy);
    if let Some(works_in) = staleness.change.as_ref().and_then(|change| status.works_in(cluster, group, change)) {
        let failing = group.staying().find(|pod| pod.is_failing(group.pods, status.graph.now));
        let words = format!(
            "the same value works in {works_in}, so look for the cause in this workload or its Secret's template; run"
        );
        return Fix::with_command(&words, Action::Describe(failing.map_or(group.id, |pod| &pod.id).clone()), policy);
    }
    let writer = secret.writers.iter().find(|writer| !writer.has_generator && writer.setting_against_sync().is_none());
    let fetch = writer.map(|writer| Command::new(Action::ForceSync(writer.forcing()), policy));
    Fix::CheckValue { secret: secret.name.clone(), fetch }
}

/// For pods that lack what their Secret has now, or may.
pub fn for_old_pods(status: &Status, cluster: usize, group: &PodGroup, staleness: &PodStaleness) -> Fix {
    if let Some(old) = status.old_key_for(cluster, group, &staleness.secret.name) {
        return match old.lag.writer {
            Some(_) => Fix::SyncFirst { secret: old.lag.key.secret.clone(), then: Box::new(for_lag(status, &old.lag)) },
            None => Fix::AwaitCopy,
        };
    }
    match status.halted_by(cluster, group) {
        Some(failing) if failing == *group.id => for_failure(status, cluster, group, staleness),
        Some(failing) => Fix::HoldRestart(failing),
        None => to_replace_pods(group, staleness, &status.context(cluster, &group.id.namespace)),
    }
}

fn to_replace_pods(group: &PodGroup, staleness: &PodStaleness, cx: &Context) -> Fix {
    let mut change = staleness.change.clone();
    let opt_out = change.as_mut().and_then(|change| change.opt_out.take());
    let reason = change
        .as_ref()
        .and_then(|change| staleness::reason_not_to_restart(group, std::slice::from_ref(change), cx.now));
    let stuck = change.as_ref().map(|change| change.stuck_pods(group, cx.now)).unwrap_or_default();
    let old = staleness.staying().filter(|judged| judged.freshness() >= Freshness::Unchecked).map(|judged| judged.pod);
    let is_open = group.restart_options().is_window_open(&cx.policy.pace_of_serve().windows, cx.now);
    let is_delivered = opt_out.is_none() && effect::is_delivered(group, &staleness.secret, cx);
    let is_down = group.is_down(cx.now);
    let workload = match (reason, group.workload.filter(|workload| workload.id.kind.is_wirable())) {
        (Some(NoRestart::CachedByKubelet), _) => return Fix::EvadeCache,
        _ if !group.is_restartable() => return Fix::LeaveToOwner(group.id.clone()),

        (Some(NoRestart::Blocked(blocked)), _) if !blocked.ends_by_itself => {
            return match blocked.block {
                RolloutBlock::Paused | RolloutBlock::PausedUntil(_) => {
                    let words = "it is paused; to roll out the restart with any other pending change, run";
                    Fix::with_command(words, Action::Resume(group.id.clone()), cx.policy)
                }
                block => delete_pods(old.collect(), NoUseRestarting::Blocked(block), cx.policy),
            };
        }
        (Some(reason), _) => return Fix::plain(format!("replace its pods yourself, as {reason}")),
        _ if is_delivered && is_open && !is_down && is_recent(staleness, cx) => return Fix::AwaitDelivery,
        (None, Some(workload)) => workload,
        (None, None) => return delete_pods(old.collect(), NoUseRestarting::NotOurKind, cx.policy),
    };
    let is_own_window_closed = !is_down && !group.restart_options().is_window_open(&[], cx.now);
    let mut fix = restart(workload, staleness, opt_out.is_some() || is_own_window_closed, cx);
    // Our restart evicts such pods, and kubectl's would wait for them for ever.
    if !stuck.is_empty() && fix == restart_by_hand(&workload.id, cx.policy) {
        return delete_pods(stuck, NoUseRestarting::StuckPod, cx.policy);
    }
    if workload.id.kind.restarts_by(RestartMethod::RestartAt) && Risk::of(workload).goes_down() {
        fix = Fix::WithDowntime(Box::new(fix));
    }
    match opt_out {
        Some(opt_out) => Fix::Overrule(opt_out, Box::new(fix)),
        None if is_own_window_closed || (is_delivered && !is_open && !is_down) => Fix::AwaitWindow(Box::new(fix)),
        None => fix,
    }
}

/// A StatefulSet makes its pods again in the order of their numbers, so that is the order in which to delete them.
pub fn delete_pods(pods: Vec<&Pod>, cause: NoUseRestarting, policy: &Policy) -> Fix {
    match pods.iter().min_by_key(|pod| (pod.id.name.len(), &pod.id.name)) {
        Some(first) => Fix::DeletePods {
            cause,
            first: Command::new(Action::DeletePod(first.id.clone()), policy),
            more: pods.len() - 1,
        },
        None => Fix::Wait,
    }
}

/// While delivery has a change in hand, a restart by hand would try it ahead of a workload with less to lose.
fn is_recent(staleness: &PodStaleness, cx: &Context) -> bool {
    const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
    let changed_at = staleness.staying().filter_map(|judged| judged.evidence.change_time()).max();
    changed_at.is_some_and(|time| cx.now.duration_since(time) < PATIENCE)
}

/// With only the flags that this workload and this Secret need.
fn restart(workload: &Workload, staleness: &PodStaleness, force: bool, cx: &Context) -> Fix {
    let is_passed_over =
        matches!(staleness.exemption, Some(Exemption::CheckDisabledOnSecret | Exemption::CheckDisabledOnWorkload));
    if is_passed_over || staleness.worst() == Freshness::Unchecked || (workload.owner.is_some() && cx.policy.skip_owned)
    {
        return restart_by_hand(&workload.id, cx.policy);
    }
    let mut flags = cx.policy.flags_by_name.clone();
    if !staleness.secret.is_managed(Producers::from_iter([Producer::Eso])) {
        let producer = staleness.secret.stored.as_ref().and_then(|stored| stored.producers.iter().next());
        flags += &format!(" --secrets {}", producer.map_or("all", Producer::name));
    }
    let possibly_stale = staleness.worst() != Freshness::Stale;
    Fix::Run(Command::new(Action::Restart { workload: workload.id.clone(), flags, possibly_stale, force }, cx.policy))
}

/// For pods that `secretwire restart` does not know to be old.
pub fn restart_by_hand(owner: &Id, policy: &Policy) -> Fix {
    if owner.kind.is_wirable() {
        let words = "secretwire will not restart it; to restart it yourself, run";
        Fix::with_command(words, Action::RolloutRestart(owner.clone()), policy)
    } else {
        Fix::LeaveToOwner(owner.clone())
    }
}
