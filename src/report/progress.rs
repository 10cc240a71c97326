//! What a command is waiting for. It goes to standard error, whatever the format and whether or not that is a terminal.

use std::collections::BTreeSet;

use super::terminal::note;
use super::wait::{in_context, what_is_left};
use crate::model::answers::wait::WaitResult;
use crate::model::answers::wait::proof::Blocker;
use crate::model::findings::fix::Fix;

/// The report at the end has them all.
const MAX_FIXES_AT_ONCE: usize = 10;

#[derive(Default)]
pub struct Progress {
    last: String,
    fixes: BTreeSet<String>,
}

impl Progress {
    /// Says nothing if it is the same as before.
    pub fn waiting_for(&mut self, what: String) {
        if self.last != what {
            note(&format!("Waiting for {what}"));
            self.last = what;
        }
    }

    pub fn of_verdict(&mut self, result: &WaitResult) {
        self.waiting_for(what_is_left(result));
    }

    /// Also says, once, what a person must do for the wait to end.
    pub fn with_fixes(&mut self, result: &WaitResult) {
        let before = self.last.clone();
        self.of_verdict(result);
        let needs_a_person = result.blockers().iter().filter(|blocker| blocker.fix != Fix::Wait && self.last != before);
        for Blocker { context, id, state, message, fix, .. } in needs_a_person.take(MAX_FIXES_AT_ONCE) {
            let subject = in_context(context, id);
            if self.fixes.insert(format!("{subject} {} {fix}", state.name())) {
                note(&format!("  {subject}: {message}"));
                note(&format!("    fix: {}", fix.words()));
                fix.command().into_iter().for_each(|command| note(&format!("           {command}")));
            }
        }
    }
}
