//! What to do about a finding, and the one place where that is put into words.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::command::{Action, Command};
use crate::model::pairing::OptOut;
use crate::model::reloader::rules::AnnotationMap;
use crate::model::resource::annotation_source::AnnotationSource;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::restarter::{OtherRestarter, WAVE_ANNOTATION};
use crate::model::resource::workload::{Blocked, RolloutBlock};
use crate::model::staleness::NoRestart;
use crate::model::text::quote;

/// Each `key` is an annotation's key as this cluster's Reloader has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fix {
    /// Set an annotation to "true" in the map at this path of the finding's subject.
    AddAnnotation {
        key: String,
        path: &'static str,
    },
    /// Likewise in an object's metadata, for a message that may be shown with another object.
    Annotate {
        object: Id,
        key: String,
    },
    /// Likewise in another object, which would overwrite an annotation on the finding's subject.
    AnnotateSource {
        key: String,
        source: AnnotationSource,
    },
    /// Likewise on a Secret that no manifest has.
    AnnotateInCluster {
        secret: Arc<str>,
        key: String,
    },
    /// An edit that would make this ExternalSecret's generator replace the value, and what does the job without that.
    Regenerates {
        writer: Id,
        edit: Box<Fix>,
        instead: Option<Box<Fix>>,
    },
    /// Name Secrets in the reload list, which pairs them and changes nothing else.
    ListSecrets {
        key: String,
        secrets: Vec<Arc<str>>,
        place: AnnotationMap,
        list_exists: bool,
    },
    SetToTrue {
        key: String,
        value: String,
    },
    Quote {
        key: String,
        value: String,
    },
    CorrectValue {
        key: String,
    },
    CorrectPattern {
        key: String,
        entry: String,
    },
    /// In place of this entry of a reload list or an exclude list.
    ListPlainNames {
        entry: String,
    },
    Move {
        key: String,
        to: Destination,
    },
    Remove {
        key: String,
    },
    ReplaceAnnotation {
        key: String,
        with: String,
    },
    Unlist {
        key: String,
        secret: Arc<str>,
    },
    Unpair {
        search: String,
        secret: Arc<str>,
    },
    NarrowReloader,
    /// The command says it all.
    Run(Command),
    /// Delete one pod, and the others after it.
    DeletePods {
        cause: NoUseRestarting,
        first: Command,
        more: usize,
    },
    /// A restart during which the workload has no pod, although a change of its pod template would keep one.
    WithDowntime(Box<Fix>),
    Unblock(RolloutBlock),
    /// Have Reloader restart a Rollout's pods, in place of starting its steps.
    RestartInPlace {
        key: String,
    },
    /// Take a function out of an ExternalSecret's template.
    AvoidFunction(&'static str),
    SeparateWriters([Arc<str>; 2]),
    FixOrAcceptRestarts {
        mend: Box<Fix>,
        add_match: Box<Fix>,
    },
    /// `key` is that of the exclude list.
    KeepOneRestarter {
        other: OtherRestarter,
        key: String,
        secret: Arc<str>,
    },
    SupplyKeys {
        keys: KeyList,
        workload: Id,
    },
    ExcludeFromJob {
        key: String,
        secret: Arc<str>,
    },
    InstallReloader,

    LabelForReloader,
    SetReloaderFlag(&'static str),
    Describe(Command),
    ReplacePods(NoRestart),
    AwaitDelivery,
    /// For a workload whose window is closed, with the restart that does not wait for it.
    AwaitWindow(Box<Fix>),
    Resume(Command),
    /// A restart that its owners have asked us not to make unasked.
    Overrule(OptOut, Box<Fix>),
    /// For pods that we do not restart: those of a Job, of a kind that we do not know, or of no owner.
    LeaveToOwner(Id),
    /// Get past a kubelet's copy of an immutable Secret.
    EvadeCache,
    /// For a workload that `secretwire restart` passes over.
    RestartByHand(Command),
    AvoidImmutable,
    /// For a Secret that lags.
    Sync(Command),
    /// For old pods whose Secret lags, or copies one that does.
    SyncFirst {
        secret: Id,
        then: Box<Fix>,
    },
    /// For an ExternalSecret that has this setting, and so never rewrites its Secret.
    AllowRefresh(&'static str),
    WriteSecret(Id),
    RotateAtProvider {
        then: Box<Fix>,
    },
    /// For an ExternalSecret that `--remote-key` takes in, and that may fetch from another store than the user means.
    OrNarrowTo {
        fix: Box<Fix>,
        store: Box<str>,
    },
    /// For a Secret or a ConfigMap that has the old value.
    ReplaceValue,
    /// For a pod spec that has it.
    MoveToSecret,
    /// To the Secret that has taken the place of theirs.
    MoveConsumers(Id),
    /// For a workload that fails on this Secret's new data, with the command that fetches a corrected value.
    CheckValue {
        secret: Arc<str>,
        fetch: Option<Command>,
    },
    /// For one that fails on data which works in this other workload.
    CheckWorkload {
        works_in: Id,
        describe: Command,
    },
    /// For one that would, as this other one does.
    HoldRestart(Id),
    CheckEso(Command),
    RenewCertificate,
    MovePin,
    AwaitCopy,
    Wait,
    GiveReason,
    CorrectDate,
    /// With the closest code.
    CorrectCode(&'static str),
    RefreshLessOften,
    SetRefreshInterval,
    LengthenLease,
    FindWhatChangesIt,
    CheckOperator,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    FromLabelsToAnnotations,
    FromTemplateToMetadata,
    Workload,
    Secret,
    /// For Reloader's `ignore`, which on a workload was probably meant as ours.
    SecretOrOurIgnore,
    Path(&'static str),
    Source(AnnotationSource),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoUseRestarting {
    StuckPod,
    Undone,
    Blocked(RolloutBlock),
    NotOurKind,
}

/// Some keys of a Secret, of which only the first is named.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyList {
    pub first: String,
    pub more: usize,
}

impl Fix {
    /// The command that its words end in.
    pub fn command(&self) -> Option<&Command> {
        match self {
            Self::Overrule(_, fix)
            | Self::WithDowntime(fix)
            | Self::AwaitWindow(fix)
            | Self::RotateAtProvider { then: fix }
            | Self::OrNarrowTo { fix, .. }
            | Self::SyncFirst { then: fix, .. } => fix.command(),
            Self::Run(command)
            | Self::Describe(command)
            | Self::Resume(command)
            | Self::RestartByHand(command)
            | Self::Sync(command)
            | Self::CheckEso(command)
            | Self::DeletePods { first: command, .. }
            | Self::CheckWorkload { describe: command, .. } => Some(command),
            Self::CheckValue { fetch, .. } => fetch.as_ref(),
            // A command that makes a generator replace a value is not for pasting, and stays within the warning.
            _ => None,
        }
    }

    /// All that comes before its command.
    pub fn words(&self) -> String {
        let (whole, command) = (self.to_string(), self.command().map(Command::to_string).unwrap_or_default());
        whole.strip_suffix(&command).unwrap_or(&whole).trim_end().to_owned()
    }

    /// The `secretwire restart` that it ends in.
    pub fn restart_mut(&mut self) -> Option<&mut Action> {
        match self {
            Self::Overrule(_, fix) | Self::WithDowntime(fix) | Self::AwaitWindow(fix) => fix.restart_mut(),
            Self::Run(Command { action: action @ Action::Restart { .. }, .. }) => Some(action),
            _ => None,
        }
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AddAnnotation { key, path } => write!(f, "add {key}: \"true\" to {path}"),
            Self::Annotate { object, key } => {
                write!(f, "annotate {} {} with {key}: \"true\"", object.kind, object.name)
            }
            Self::AnnotateSource { key, source } => write!(f, "add {key}: \"true\" to {source}"),
            Self::AnnotateInCluster { secret, key } => {
                write!(f, "annotate Secret {secret} itself with {key}: \"true\"")
            }
            // The warning comes first, because kubectl is given only the beginning of a long text.
            Self::Regenerates { writer, edit, instead } => {
                write!(f, "any edit of {} {} makes its generator replace the value, so ", writer.kind, writer.name)?;
                if let Some(instead) = instead {
                    write!(f, "{instead}; or, ")?;
                }
                write!(f, "only when you mean to rotate it, {edit}")
            }
            Self::ListSecrets { key, secrets, place, list_exists } => {
                let map = if *place == AnnotationMap::Template { "the pod template" } else { place.path() };
                let names = secrets.join(",");
                if *list_exists {
                    write!(f, "add {names} to {key} in {map}")
                } else {
                    write!(f, "add {key}: \"{names}\" to {map}")
                }
            }
            Self::SetToTrue { key, value } => write!(f, "change {key} from {} to \"true\"", quote(value)),
            Self::Quote { key, value } => write!(f, "write {key}: \"{value}\", in quotes"),
            Self::CorrectPattern { key, entry } => {
                write!(f, "correct the regular expression {} in {key}", quote(entry))
            }
            Self::ListPlainNames { entry } => {
                write!(
                    f,
                    "replace {} with the name of an object in this namespace; separate names by commas",
                    quote(entry)
                )
            }
            Self::Move { key, to } => write!(f, "move {key} {to}"),
            Self::Remove { key } => write!(f, "remove {key}"),
            Self::RestartInPlace { key } => write!(f, "add {key}: restart to metadata.annotations"),
            Self::AvoidFunction(function) => write!(f, "replace {function} with a value kept at the provider"),
            Self::SeparateWriters([first, second]) => {
                write!(f, "give {first} and {second} a target each, or creationPolicy: Merge and different keys")
            }
            Self::FixOrAcceptRestarts { mend, add_match } => {
                write!(f, "{mend}, or accept the restarts and {add_match}")
            }
            Self::KeepOneRestarter { other, key, secret } => {
                write!(f, "add {secret} to {key}, or ")?;
                match other {
                    OtherRestarter::Wave => write!(f, "remove Wave's {WAVE_ANNOTATION}"),
                    OtherRestarter::VaultSecretsOperator => {
                        f.write_str("take the workload out of rolloutRestartTargets")
                    }
                }
            }
            Self::ReplaceAnnotation { key, with } => write!(f, "replace {key} with {with}"),
            Self::Unlist { key, secret } => write!(f, "take {secret} out of {key}"),
            Self::Unpair { search, secret } => {
                write!(
                    f,
                    "remove {search} from the workload. If a ConfigMap needs it, remove match from Secret {secret} instead"
                )
            }
            Self::NarrowReloader => {
                f.write_str("run Reloader without --auto-reload-all, or keep it out of this namespace")
            }
            Self::Run(command) => write!(f, "run {command}"),
            Self::DeletePods { cause, first, more } => {
                match cause {
NoUseRestarting::StuckPod => f.write_str("its controller will not replace any pod while a pod on the old data is not ready")?,
NoUseRestarting::Undone => f.write_str("an operator or another tool undoes our restart, so restart it through that, or replace its pods")?,
NoUseRestarting::NotOurKind => f.write_str("its controller makes each deleted pod again")?,
NoUseRestarting::Blocked(block) => write!(f, "a restart replaces no pod, as {}", Blocked { block: *block, ends_by_itself: false })?,
}
                match more {
                    0 => write!(f, ". To delete its old pod, run {first}"),
                    _ => write!(
                        f,
                        ". Delete its {} old pods one at a time, and wait each time until the new pod is ready. To delete the first, run {first}",
                        more + 1
                    ),
                }
            }
            Self::Resume(command) => {
                write!(f, "it is paused; to roll out the restart with any other pending change, run {command}")
            }
            Self::AwaitWindow(fix) => {
                write!(f, "secretwire restarts it only within its window, which is closed; to restart it now, {fix}")
            }
            Self::CorrectValue { key } => write!(f, "correct the value of {key}"),
            Self::WithDowntime(fix) => {
                write!(f, "scale it to two replicas first, as restartAt takes its only pod down; then {fix}")
            }
            Self::Unblock(block) => f.write_str(match block {
                RolloutBlock::OnDelete => "use RollingUpdate in place of OnDelete, or delete the pods",
                RolloutBlock::Partition(_) => "set the partition to 0, or delete the pods below it",
                RolloutBlock::Paused => "end the pause with kubectl rollout resume",
                RolloutBlock::PausedUntil(_) => "end Reloader's expired pause with kubectl rollout resume",
            }),
            Self::SupplyKeys { keys, workload } => {
                write!(f, "supply {keys}, or stop requiring it in {} {}", workload.kind, workload.name)
            }
            Self::ExcludeFromJob { key, secret } => write!(f, "remove its search, or add {secret} to {key}"),
            Self::InstallReloader => {
                f.write_str("install Reloader, or check its RBAC and its flags for namespaces and Secrets")
            }
            Self::LabelForReloader => f.write_str("give the Secret the labels that Reloader selects"),
            Self::SetReloaderFlag(flag) => write!(f, "run Reloader with --{flag}=true"),
            Self::Describe(command) => write!(f, "to see why, run {command}"),
            Self::SyncFirst { secret, then } => {
                write!(f, "a restart would not help yet, as {secret} lacks the newest value; {then}")
            }
            Self::Sync(command) => write!(f, "to sync it now, run {command}"),
            Self::AllowRefresh(setting) => write!(
                f,
                "remove {setting} from the ExternalSecret, or give its target a new name and move the consumers to that"
            ),
            Self::WriteSecret(secret) => write!(f, "give {secret} the new value"),
            Self::RotateAtProvider { then } => {
                write!(f, "make sure that the provider has the new value under this remote key; then {then}")
            }
            Self::OrNarrowTo { fix, store } => {
                write!(f, "if you mean only the key in store {store}, add --store {store}; otherwise {fix}")
            }
            Self::ReplaceValue => f.write_str("put the new value in its place, and restart the pods that read it"),
            Self::MoveToSecret => f.write_str("take the value out of the spec, and read it from a Secret"),
            Self::MoveConsumers(secret) => write!(f, "have its consumers read Secret {} instead", secret.name),
            Self::CheckValue { secret, fetch } => {
                write!(
                    f,
                    "check the new value of Secret {secret}, and whether its server must restart first. Until then, do not restart healthy workloads or revoke the old value"
                )?;
                fetch
                    .iter()
                    .try_for_each(|command| write!(f, ". Once the provider has a corrected value, run {command}"))
            }
            Self::CheckWorkload { works_in, describe } => write!(
                f,
                "the same value works in {works_in}, so look for the cause in this workload or its Secret's template; run {describe}"
            ),
            Self::HoldRestart(failing) => {
                write!(f, "do not restart it while {failing} fails on the new value; check that value first")
            }
            Self::CheckEso(command) => write!(f, "check that ESO is running, and run {command}"),
            Self::RenewCertificate => f.write_str("find out why whatever issues it has not renewed it"),
            Self::MovePin => f.write_str("set its version to the new one, or remove that field"),
            Self::AwaitCopy => f.write_str("let Reflector copy the source, or Flagger promote the canary"),
            Self::Wait => f.write_str("wait"),
            Self::AwaitDelivery => {
                f.write_str("wait for secretwire's delivery, which tries a new value on one consumer first")
            }
            Self::Overrule(opt_out, fix) => {
                write!(f, "{}; to restart it anyway, {fix}", NoRestart::OptedOut(*opt_out))
            }
            Self::ReplacePods(reason_not_to_restart) => {
                write!(f, "replace its pods yourself, as {reason_not_to_restart}")
            }
            Self::LeaveToOwner(Id { kind: Kind::Pod, .. }) => {
                f.write_str("no controller would make this pod again, so have whoever made it replace it")
            }
            Self::LeaveToOwner(owner) if owner.kind.is_job() => {
                write!(f, "let {} {} finish, or have its owner delete its pods or run it again", owner.kind, owner.name)
            }
            Self::LeaveToOwner(owner) => write!(
                f,
                "have the controller of {} {} replace its pods, or give them the annotation secretwire.dev/restart-by: eviction",
                owner.kind, owner.name
            ),
            Self::RestartByHand(command) => {
                write!(f, "secretwire will not restart it; to restart it yourself, run {command}")
            }
            Self::EvadeCache => f.write_str(
                "give the Secret a new name, or stop every pod that uses this one before you start any again; \
                 a rolling restart may deliver the old data",
            ),
            Self::AvoidImmutable => {
                f.write_str("use a new name for each new value, or move to a mutable Secret under a new name")
            }
            Self::GiveReason => f.write_str("say why in secretwire.dev/accept-reason"),
            Self::CorrectDate => f.write_str("write secretwire.dev/accept-until as YYYY-MM-DD, or as an RFC 3339 time"),
            Self::CorrectCode(closest) => write!(f, "correct secretwire.dev/accept; the closest code is {closest}"),
            Self::RefreshLessOften => f.write_str("lengthen refreshInterval, or use refreshPolicy: OnChange"),
            Self::SetRefreshInterval => f.write_str(
                "set refreshInterval to a time such as 1h; if one sync is meant, set refreshPolicy: CreatedOnce",
            ),
            Self::LengthenLease => f.write_str("if that is too often, lengthen the TTL of its role in Vault"),
            Self::FindWhatChangesIt => {
                f.write_str("find out what keeps changing it; secretwire explain shows which keys changed when")
            }
            Self::CheckOperator => f.write_str("check whether the operator restarts it when its Secrets change"),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::FromLabelsToAnnotations => f.write_str("from labels to annotations"),
            Self::FromTemplateToMetadata => f.write_str("from the pod template to the metadata"),
            Self::Workload => f.write_str("to the workload"),
            Self::Secret => f.write_str("to the Secret"),
            Self::SecretOrOurIgnore => f.write_str("to the Secret, or use secretwire.dev/ignore"),
            Self::Path(path) => write!(f, "to {path}"),
            Self::Source(source) => write!(f, "to {source}"),
        }
    }
}

impl fmt::Display for KeyList {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "key {}", quote(&self.first))?;
        if self.more > 0 {
            write!(f, " and {} more", self.more)?;
        }
        Ok(())
    }
}

/// As two fields of JSON: `fix` has all of it, and `command` the command in it, or nothing.
impl Serialize for Fix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let command = self.command().map(Command::to_string).unwrap_or_default();
        serializer.collect_map([("fix", self.to_string()), ("command", command)])
    }
}
