//! Whether a Secret's data changes at refreshes although no credential does. Restarting on such a change is a loop.

use jiff::SignedDuration;

use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::external_secret::writes::{Key, WritePolicy};
use crate::model::resource::secret::SecretWithWriters;

const DAY: SignedDuration = SignedDuration::from_hours(24);
/// Writers are compared in pairs, so only this many of one Secret are, the first by name.
const MAX_COMPARED: usize = 16;

pub struct Instability<'a> {
    pub cause: ChangeCause<'a>,
    /// The time from one needless change to the next. `None` when no schedule brings one.
    pub period: Option<SignedDuration>,
}

#[derive(Clone, Copy)]
pub enum ChangeCause<'a> {
    Template {
        writer: &'a ExternalSecret,
        function: &'static str,
    },
    /// At least one of the two undoes what the other wrote.
    Overwriting([&'a ExternalSecret; 2]),
    /// They would, but one owns the Secret, and so ESO refuses the other.
    Refused([&'a ExternalSecret; 2]),
}

impl Instability<'_> {
    pub fn is_loop(&self) -> bool {
        self.period.is_some_and(|period| period < DAY)
    }
}

/// In an order that does not depend on that of the writers.
pub fn instabilities(secret: &SecretWithWriters) -> Vec<Instability<'_>> {
    if let [only] = secret.writers.as_slice()
        && only.writes.unrepeatable.is_empty()
    {
        return Vec::new();
    }
    let mut writers: Vec<_> = secret.writers.iter().map(|writer| &**writer).collect();
    writers.retain(|writer| !writer.deleting && !writer.immutable);
    writers.sort_by_key(|writer| &writer.id.name);
    let has_owner = writers.iter().any(|writer| is_owner(writer));
    let mut found = Vec::new();
    for writer in writers.iter().filter(|writer| is_owner(writer) || !has_owner) {
        found.extend(of_template(writer));
    }
    writers.truncate(MAX_COMPARED);
    for (n, first) in writers.iter().enumerate() {
        found.extend(writers[n + 1..].iter().filter_map(|second| of_pair(first, second, has_owner)));
    }
    found
}

/// Whether `match` on this Secret would restart its consumers more often than daily, and for nothing.
pub fn would_loop(secret: &SecretWithWriters) -> bool {
    instabilities(secret).iter().any(Instability::is_loop)
}

/// The keys whose change says nothing of the credential. `None` among them stands for any key.
pub fn looping_keys(secret: &SecretWithWriters) -> Vec<Key> {
    let mut keys = Vec::new();
    for instability in instabilities(secret).iter().filter(|instability| instability.is_loop()) {
        match instability.cause {
            ChangeCause::Template { writer, .. } => {
                keys.extend(writer.writes.unrepeatable.iter().map(|(key, _)| key.clone()))
            }
            ChangeCause::Overwriting([first, second]) => {
                keys.extend(first.writes.overwritten(&second.writes).cloned());
                keys.extend(second.writes.overwritten(&first.writes).cloned());
            }
            ChangeCause::Refused(_) => {}
        }
    }
    keys
}

fn is_owner(writer: &ExternalSecret) -> bool {
    writer.writes.policy == WritePolicy::Own
}

fn of_template(writer: &ExternalSecret) -> Vec<Instability<'_>> {
    let Some(interval) = writer.refresh_interval() else { return Vec::new() };
    // A generator makes each refresh a real rotation.
    if writer.has_generator {
        return Vec::new();
    }
    let calls = writer.writes.unrepeatable.iter();
    calls
        .map(|(_, call)| Instability {
            cause: ChangeCause::Template { writer, function: call.function },
            period: Some(interval.max(call.lasts)),
        })
        .collect()
}

fn of_pair<'a>(first: &'a ExternalSecret, second: &'a ExternalSecret, has_owner: bool) -> Option<Instability<'a>> {
    let keys: Vec<_> =
        first.writes.overwritten(&second.writes).chain(second.writes.overwritten(&first.writes)).collect();
    if is_owner(first) || is_owner(second) {
        let cause = ChangeCause::Refused([first, second]);
        return Some(Instability { cause, period: None });
    }
    if has_owner || keys.is_empty() {
        return None;
    }
    // Each refresh of the slower one changes the data, and the faster one changes it back.
    let period = first.refresh_interval().zip(second.refresh_interval()).map(|(a, b)| a.max(b) / 2);
    Some(Instability { cause: ChangeCause::Overwriting([first, second]), period })
}
