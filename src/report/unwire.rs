//! `unwire`'s part of a report, and its text.

use std::sync::Arc;

use serde::Serialize;

use super::text::Page;
use crate::model::findings::command::Command;
use crate::model::resource::id::Id;
use crate::report::leftovers::render_wider_command;

#[derive(Clone, Serialize)]
pub struct Unwire {
    /// Where it looked, such as "namespace shop".
    pub place: String,
    /// The objects that have our annotations.
    pub targets: Vec<Id>,
    pub losses: Vec<LostPairing>,
    pub progress: UnwireProgress,
    /// Present when the installed secretwire covers more than this run does.
    pub wider_command: Option<Command>,
}

/// A workload that a rotation of this Secret restarts now, and will not restart afterwards.
#[derive(Clone, Serialize)]
pub struct LostPairing {
    pub workload: Id,
    pub secret: Arc<str>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum UnwireProgress {
    /// The targets are known, and the API server has yet to be asked whether it would take the changes.
    Listed,
    /// It would take them, and this is a dry run.
    WouldUnwire,
    /// It would take them, and they are about to be made.
    Unwiring,
    Unwired,
}

pub(super) fn render(page: &mut Page, unwire: &Unwire) {
    render_wider_command(page, unwire.wider_command.as_ref());
    if unwire.targets.is_empty() {
        return page.line(format!("Nothing in {} has secretwire's annotations.", unwire.place));
    }
    let mut losses = Vec::new();
    for LostPairing { workload, secret } in &unwire.losses {
        losses.push(format!("{workload} will no longer restart when Secret {secret} rotates"));
    }
    losses.sort();
    for loss in losses {
        page.line(loss);
    }
    let verb = match unwire.progress {
        UnwireProgress::Listed => return,
        UnwireProgress::WouldUnwire => "would unwire",
        UnwireProgress::Unwiring | UnwireProgress::Unwired => "unwiring",
    };
    for id in &unwire.targets {
        page.line(format!("{verb} {id}"));
    }
    if unwire.progress == UnwireProgress::Unwired {
        page.line(format!("Unwired {} objects.", unwire.targets.len()));
    }
}
