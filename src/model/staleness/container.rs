//! The verdict on one running container: can it hold data that is older than the Secret's?

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{CLOSE_CALL, SecretChange};
use crate::model::index::namespace::only_lists;
use crate::model::resource::history::is_in_the_future;
use crate::model::resource::pod::{Pod, SecretUse};
use crate::model::resource::pod_spec::{Delivery, KeysRead};
use crate::model::resource::stamp::Change;
use crate::model::resource::workload::Workload;
use crate::model::text::span;

/// A start that precedes its own pod by less than this is a slow clock. By more, the two times contradict each other.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);
/// With its default settings, a kubelet updates a pod's files within a minute and a half.
pub const FILE_REFRESH: SignedDuration = SignedDuration::from_mins(2);

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Freshness {
    Fresh,
    /// It rereads its files, and the kubelet may not have updated them yet.
    Refreshing,
    /// It has what its Secret has, and that lags behind another with the same credential.
    Lagging,
    Unchecked,
    PossiblyStale,
    Stale,
}

impl Freshness {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fresh => "fresh",
            Self::Refreshing => "refreshing",
            Self::Lagging => "lagging",
            Self::Unchecked => "unchecked",
            Self::PossiblyStale => "possibly stale",
            Self::Stale => "stale",
        }
    }
}

/// What a verdict rests on. Each time is that of the change, unless it is named otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    StartedAfterChange,
    RereadItsFiles,
    /// It has the data of a Secret that lags. Only the status of the credential can tell.
    SecretLags,
    AwaitsFiles {
        until: Timestamp,
    },
    StartedBeforeChange(Timestamp),
    /// The Secret was created after the container started, so it was probably deleted and made again.
    StartedBeforeCreation(Timestamp),
    /// The write may have left the data as it was.
    StartedBeforeWrite(Timestamp),
    MayNotRereadFiles(Timestamp),
    /// The data changes at each refresh, whether or not the credential does.
    StartedBeforeRefresh(Timestamp),
    StartedTooClose(Timestamp),
    /// It started after the change, in a pod whose files the kubelet may not have updated by then.
    StartedOnOldFiles(Timestamp),
    /// Only its workload's reload list names the Secret, so its program presumably read that through the API.
    NamedInReloadList(Timestamp),
    /// Some drivers keep the credential with which they mounted a volume, and some read it again.
    MountedBeforeWrite(Timestamp),
    /// Its kubelet may have given it a cached copy of an earlier, immutable Secret of this name.
    MayHaveCachedCopy,
    SecretIsMissing,
    /// `managedFields` do not say when the Secret was last written.
    NoRecordOfWrites,
    NoRecordOfStart,
}

impl Evidence {
    pub fn freshness(self) -> Freshness {
        match self {
            Self::StartedAfterChange | Self::RereadItsFiles => Freshness::Fresh,
            Self::AwaitsFiles { .. } => Freshness::Refreshing,
            Self::SecretLags => Freshness::Lagging,
            Self::SecretIsMissing | Self::NoRecordOfWrites | Self::NoRecordOfStart => Freshness::Unchecked,
            Self::StartedBeforeChange(_) => Freshness::Stale,
            Self::StartedBeforeCreation(_)
            | Self::StartedBeforeWrite(_)
            | Self::MayNotRereadFiles(_)
            | Self::StartedBeforeRefresh(_)
            | Self::StartedTooClose(_)
            | Self::StartedOnOldFiles(_)
            | Self::MountedBeforeWrite(_)
            | Self::NamedInReloadList(_)
            | Self::MayHaveCachedCopy => Freshness::PossiblyStale,
        }
    }

    /// The time of the change that the container may lack.
    pub fn change_time(self) -> Option<Timestamp> {
        match self {
            Self::StartedBeforeChange(time)
            | Self::StartedBeforeCreation(time)
            | Self::StartedBeforeWrite(time)
            | Self::MayNotRereadFiles(time)
            | Self::StartedBeforeRefresh(time)
            | Self::StartedTooClose(time)
            | Self::MountedBeforeWrite(time)
            | Self::NamedInReloadList(time)
            | Self::StartedOnOldFiles(time) => Some(time),
            _ => None,
        }
    }

    /// What is so of a pod, as the rest of a sentence that begins with it.
    pub fn describe(self, secret: &str, started: Option<Timestamp>) -> String {
        let before = |time: Timestamp| match started {
            Some(started) if started < time => format!("{} before", span(time.duration_since(started))),
            _ => "before".to_owned(),
        };
        match self {
            Self::StartedAfterChange => format!("started after the keys that it reads of Secret {secret} last changed"),
            Self::SecretLags => format!("has the data of Secret {secret}, which lacks the newest value"),
            Self::RereadItsFiles => format!("rereads the files of Secret {secret}"),
            Self::AwaitsFiles { until } => {
                format!("may not get the new files of Secret {secret} from its kubelet until {until}")
            }
            Self::StartedBeforeChange(time) => format!("started {} Secret {secret} changed ({time})", before(time)),
            Self::StartedBeforeCreation(time) | Self::StartedBeforeWrite(time) => {
                format!("started {} Secret {secret} was last written ({time})", before(time))
            }
            Self::MayNotRereadFiles(time) => {
                format!("may not have read the files of Secret {secret} again since {time}")
            }
            Self::StartedBeforeRefresh(_) => {
                format!("started before the last refresh of Secret {secret}, which may have rotated nothing")
            }
            Self::StartedTooClose(time) => {
                format!("started too close to the last write of Secret {secret}, at {time}, to tell")
            }
            Self::StartedOnOldFiles(time) => {
                format!("may have started before its kubelet updated the files of Secret {secret}, written at {time}")
            }
            Self::MountedBeforeWrite(time) => {
                format!("has a volume whose driver may have been given Secret {secret} before its write at {time}")
            }
            Self::NamedInReloadList(time) => {
                format!(
                    "started {} Secret {secret}, which its reload list names, was last written ({time})",
                    before(time)
                )
            }
            Self::MayHaveCachedCopy => {
                format!("may have been given its kubelet's copy of an earlier, immutable Secret {secret}")
            }
            Self::SecretIsMissing => format!("reads Secret {secret}, which does not exist"),
            Self::NoRecordOfWrites => {
                format!("reads Secret {secret}, whose managedFields do not tell when it was last written")
            }
            Self::NoRecordOfStart => format!("reads Secret {secret}, and its status does not tell when it started"),
        }
    }
}

/// A pod, by its least fresh container.
pub struct JudgedPod<'a> {
    pub pod: &'a Pod,
    /// Empty where no container references the Secret.
    pub container: &'a str,
    pub started: Option<Timestamp>,
    pub evidence: Evidence,
    /// The keys of which some container may lack the last change, as far as they have names.
    pub keys: BTreeSet<Box<str>>,
}

impl JudgedPod<'_> {
    pub fn describe(&self, secret: &str) -> String {
        self.evidence.describe(secret, self.started)
    }

    pub fn freshness(&self) -> Freshness {
        self.evidence.freshness()
    }
}

impl SecretChange {
    /// `None` when no container of the pod holds data of this Secret.
    pub fn judge<'a>(&self, workload: Option<&Workload>, pod: &'a Pod) -> Option<JudgedPod<'a>> {
        let (mut verdicts, mut keys) = (Vec::new(), BTreeSet::new());
        for secret_use in pod.secret_uses.iter().filter(|used| used.secret == self.secret) {
            let Some(read) = secret_use.keys.among(&self.keys) else { continue };
            for (key, change) in self.history.changes(&read) {
                let evidence = match self.evidence(workload, pod, secret_use, change) {
                    Evidence::StartedBeforeChange(time) if self.may_loop(key) => Evidence::StartedBeforeRefresh(time),
                    evidence => evidence,
                };
                if evidence.freshness() != Freshness::Fresh {
                    keys.extend(key.map(Box::from));
                }
                verdicts.push((secret_use, evidence));
            }
        }
        let badness = |&(used, evidence): &(&SecretUse, Evidence)| {
            (
                evidence.freshness(),
                evidence != Evidence::StartedAfterChange,
                evidence.change_time(),
                std::cmp::Reverse(used.started),
            )
        };
        match verdicts.into_iter().max_by_key(badness) {
            Some((used, evidence)) => {
                Some(JudgedPod { pod, container: &used.container, started: used.started, evidence, keys })
            }
            None => self.judge_by_reload_list(workload?, pod),
        }
    }

    fn judge_by_reload_list<'a>(&self, workload: &Workload, pod: &'a Pod) -> Option<JudgedPod<'a>> {
        if !only_lists(workload, &self.secret) || pod.secrets().any(|name| *name == self.secret) {
            return None;
        }
        let (started, change) = (pod.health.first_start?, self.last_change_of(&KeysRead::All)?);
        let as_variables = SecretUse {
            secret: self.secret.clone(),
            container: "".into(),
            started: Some(started),
            is_restarted: false,
            is_optional: true,
            delivery: Delivery::Variables,
            keys: KeysRead::All,
        };
        let evidence = self.evidence(Some(workload), pod, &as_variables, change);
        let evidence = evidence.change_time().map_or(evidence, Evidence::NamedInReloadList);
        Some(JudgedPod { pod, container: "", started: Some(started), evidence, keys: BTreeSet::new() })
    }

    /// `None` stands for the keys that the stamp does not list.
    fn may_loop(&self, key: Option<&str>) -> bool {
        self.looping_keys.iter().any(|looping| looping.is_none() || key.is_none() || looping.as_deref() == key)
    }

    fn evidence(&self, workload: Option<&Workload>, pod: &Pod, used: &SecretUse, change: Change) -> Evidence {
        let Some(started) = used.started.filter(|&started| !is_in_the_future(started, self.now)) else {
            return Evidence::NoRecordOfStart;
        };
        let has_live_files =
            matches!(used.delivery, Delivery::RefreshedFiles | Delivery::InitFiles) && !self.may_be_cached;
        // An annotation on a pod template speaks only for the pods that were made from that template.
        let is_annotated =
            pod.annotations.reloads_files() || workload.is_some_and(|workload| workload.annotations.reloads_files());
        let rereads = is_annotated && used.delivery == Delivery::RefreshedFiles;
        let mut evidence = self.by_start(workload, pod, used, started, change);
        if used.delivery == Delivery::Driver && evidence != Evidence::StartedAfterChange {
            evidence = Evidence::MountedBeforeWrite(change.time());
        } else if has_live_files && evidence != Evidence::StartedAfterChange {
            let until = change.time().saturating_add(FILE_REFRESH).unwrap_or(Timestamp::MAX);
            evidence = match change {
                _ if rereads && self.now < until => Evidence::AwaitsFiles { until },
                _ if rereads => Evidence::RereadItsFiles,
                Change::At(time) if started < time => Evidence::MayNotRereadFiles(time),
                _ => evidence,
            };
        }
        if evidence.freshness() > Freshness::Refreshing {
            evidence
        } else if self.may_be_cached {
            Evidence::MayHaveCachedCopy
        } else if !self.history.is_complete {
            Evidence::NoRecordOfWrites
        } else {
            evidence
        }
    }

    fn by_start(
        &self,
        workload: Option<&Workload>,
        pod: &Pod,
        used: &SecretUse,
        started: Timestamp,
        change: Change,
    ) -> Evidence {
        let time = change.time();
        let lead = started.duration_since(time);
        let reaction = workload.and_then(|workload| workload.reloaded_at).filter(|&at| self.paired && at >= time);
        let is_made_after =
            pod.created.is_some_and(|created| created > time || reaction.is_some_and(|at| created >= at));
        let is_creation = self.is_creation(change);

        // The gap is wider than the two clocks and the kubelet's cache can account for.
        let started_clearly_later = lead > CLOSE_CALL;
        // A container cannot start until its Secret exists, so at a first install the same second is late enough.
        let waited_for_the_secret = is_creation && !lead.is_negative();
        // Reloader's pods always start within a close call of the change. A pod's creation is on the same clock as the
        // change, so it settles the order unless the start contradicts it.
        let is_in_a_newer_pod = is_made_after && lead > -CLOCK_SKEW;
        if started_clearly_later || waited_for_the_secret || is_in_a_newer_pod {
            let had_older_files =
                used.delivery != Delivery::Variables && !is_made_after && (used.is_restarted || !is_creation);
            if had_older_files && (lead < FILE_REFRESH || used.delivery == Delivery::Driver) {
                return Evidence::StartedOnOldFiles(time);
            }
            return Evidence::StartedAfterChange;
        }
        match change {
            Change::At(_) if !is_made_after && lead <= -CLOSE_CALL => Evidence::StartedBeforeChange(time),
            Change::NoLaterThan(_) if is_creation => Evidence::StartedBeforeCreation(time),
            Change::NoLaterThan(_) if lead.is_negative() => Evidence::StartedBeforeWrite(time),
            _ => Evidence::StartedTooClose(time),
        }
    }
}
