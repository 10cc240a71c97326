//! What to do about a finding or a blocker. Advice that only one place gives is worded there. It has a variant of its own
//! here only if several places give it, or if some code tells it from other advice.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::command::{Action, Command};
use crate::model::pairing::OptOut;
use crate::model::policy::Policy;
use crate::model::resource::annotation_source::AnnotationSource;
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::workload::{Blocked, RolloutBlock};
use crate::model::staleness::NoRestart;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fix {
    /// Advice with no command.
    Plain(String),
    /// Likewise, where it means an edit of the ExternalSecret that writes the finding's Secret.
    EditWriter(String),
    /// The words that lead up to a command.
    WithCommand(String, Command),
    /// Set an annotation to "true" in another object, which would overwrite an annotation on the finding's subject.
    AnnotateSource {
        key: String,
        source: AnnotationSource,
    },
    /// An edit that would make this ExternalSecret's generator replace the value, and what does the job without that.
    Regenerates {
        writer: Id,
        edit: Box<Fix>,
        instead: Option<Box<Fix>>,
    },
    /// An edit of an ExternalSecret's spec that the ClusterExternalSecret of this name would undo.
    InParent(Box<str>, Box<Fix>),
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
    Describe(Command),
    AwaitDelivery,
    /// For a workload whose window is closed, with the restart that does not wait for it.
    AwaitWindow(Box<Fix>),
    /// A restart that its owners have asked us not to make unasked.
    Overrule(OptOut, Box<Fix>),
    /// For pods that we do not restart: those of a Job, of a kind that we do not know, or of no owner.
    LeaveToOwner(Id),
    /// Get past a kubelet's copy of an immutable Secret.
    EvadeCache,
    AvoidImmutable,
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
    /// For the readers of an object that may never have had it.
    OrAssume {
        object: Id,
        fix: Box<Fix>,
    },
    /// For the readers of an object or a key that is gone, without which no new pod would start.
    RestoreFirst {
        object: Id,
        then: Box<Fix>,
    },
    /// For a pod spec that has the old value.
    MoveToSecret,
    /// To the Secret that has taken the place of theirs.
    MoveConsumers(Id),
    /// For a workload that fails on this Secret's new data, with the command that fetches a corrected value.
    CheckValue {
        secret: Arc<str>,
        fetch: Option<Command>,
    },
    /// For one that would, as this other one does.
    HoldRestart(Id),
    /// For a Secret that lags behind a value on which this workload fails.
    HoldSync(Id),
    MovePin,
    AwaitCopy,
    Wait,
    FindWhatChangesIt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoUseRestarting {
    StuckPod,
    Undone,
    Blocked(RolloutBlock),
    NotOurKind,
}

impl Fix {
    pub fn plain(words: impl Into<String>) -> Self {
        Self::Plain(words.into())
    }

    pub fn with_command(words: &str, action: Action, policy: &Policy) -> Self {
        Self::WithCommand(words.to_owned(), Command::new(action, policy))
    }

    /// For an edit of this ExternalSecret's spec.
    pub fn where_it_lasts(self, writer: &ExternalSecret) -> Self {
        match &writer.parent {
            Some(parent) => Self::InParent(parent.clone(), Box::new(self)),
            None => self,
        }
    }

    /// The command that its words end in.
    pub fn command(&self) -> Option<&Command> {
        match self {
            Self::Overrule(_, fix)
            | Self::WithDowntime(fix)
            | Self::AwaitWindow(fix)
            | Self::RotateAtProvider { then: fix }
            | Self::OrNarrowTo { fix, .. }
            | Self::OrAssume { fix, .. }
            | Self::RestoreFirst { then: fix, .. }
            | Self::SyncFirst { then: fix, .. } => fix.command(),
            Self::Run(command)
            | Self::Describe(command)
            | Self::WithCommand(_, command)
            | Self::DeletePods { first: command, .. } => Some(command),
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
            Self::Plain(words) | Self::EditWriter(words) => f.write_str(words),
            Self::WithCommand(words, command) => write!(f, "{words} {command}"),
            Self::AnnotateSource { key, source } => write!(f, "add {key}: \"true\" to {source}"),
            // The warning comes first, because kubectl is given only the beginning of a long text.
            Self::Regenerates { writer, edit, instead } => {
                write!(f, "any edit of {} {} makes its generator replace the value, so ", writer.kind, writer.name)?;
                if let Some(instead) = instead {
                    write!(f, "{instead}; or, ")?;
                }
                write!(f, "only when you mean to rotate it, {edit}")
            }
            Self::InParent(parent, edit) => {
                write!(f, "{edit}. Do that in ClusterExternalSecret {parent}, which undoes an edit of its child")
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
            Self::AwaitWindow(fix) => {
                write!(f, "secretwire restarts it only within its window, which is closed; to restart it now, {fix}")
            }
            Self::WithDowntime(fix) => {
                write!(f, "scale it to two replicas first, as restartAt takes its only pod down; then {fix}")
            }
            Self::Describe(command) => write!(f, "to see why, run {command}"),
            Self::SyncFirst { secret, then } => {
                write!(f, "a restart would not help yet, as {secret} lacks the newest value; {then}")
            }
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
            Self::OrAssume { object, fix } => {
                write!(f, "if you know that {object} never had it, add --assume {}; otherwise {fix}", object.path())
            }
            Self::RestoreFirst { object, then } => write!(
                f,
                "a new pod would not start, so first restore {object} without the old value, or stop reading it; {then}"
            ),
            Self::MoveToSecret => f.write_str("take the value out of the spec, and read it from a Secret"),
            Self::MoveConsumers(secret) => write!(f, "have its consumers read Secret {} instead", secret.name),
            Self::CheckValue { secret, fetch } => {
                write!(
                    f,
                    "check that the new value of Secret {secret} is right, and that the server accepts it. Until it works, do not restart healthy workloads or revoke the old value"
                )?;
                fetch
                    .iter()
                    .try_for_each(|command| write!(f, ". Once the provider has a corrected value, run {command}"))
            }
            Self::HoldRestart(failing) => {
                write!(f, "do not restart it while {failing} fails on the new value; check that value first")
            }
            Self::HoldSync(failing) => {
                write!(f, "do not sync it while {failing} fails on the new value; check that value first")
            }
            Self::MovePin => f.write_str("set its version to the new one, or remove that field"),
            Self::AwaitCopy => f.write_str("let Reflector copy the source, or Flagger promote the canary"),
            Self::Wait => f.write_str("wait"),
            Self::AwaitDelivery => {
                f.write_str("wait for secretwire's delivery, which restarts one consumer first and then the others")
            }
            Self::Overrule(opt_out, fix) => {
                write!(f, "{}; to restart it anyway, {fix}", NoRestart::OptedOut(*opt_out))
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
            Self::EvadeCache => f.write_str(
                "give the Secret a new name, or stop every pod that uses this one before you start any again; \
                 a rolling restart may deliver the old data",
            ),
            Self::AvoidImmutable => {
                f.write_str("use a new name for each new value, or move to a mutable Secret under a new name")
            }
            Self::FindWhatChangesIt => {
                f.write_str("find out what keeps changing it; secretwire explain shows which keys changed when")
            }
        }
    }
}

/// As two fields of JSON: `fix` has all of it, and `command` the command in it, or nothing.
impl Serialize for Fix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let command = self.command().map(Command::to_string).unwrap_or_default();
        serializer.collect_map([("fix", self.to_string()), ("command", command)])
    }
}
