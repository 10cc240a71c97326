//! One key of one Secret: where it gets its value, and when it last changed.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::feeds::Form;
use super::source::Source;
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::remote_key::Fetch;
use crate::model::resource::stamp::Change;

/// Secrets that change this close together have fetched the same value.
const TOGETHER: SignedDuration = SignedDuration::from_secs(5);
/// For a Secret that no schedule refreshes.
const USUAL_INTERVAL: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug)]
pub struct Key {
    pub cluster: usize,
    pub secret: Id,
    /// Empty for all the keys whose names are not known.
    pub name: Box<str>,
    pub origins: Vec<Origin>,
    /// `None` when nothing tells.
    pub change: Option<Change>,
    /// It has been as it is since the Secret was made.
    pub is_as_created: bool,
    /// When it was seen to change before that.
    pub previous: Option<Timestamp>,
}

/// One value on its way into a key.
#[derive(Clone, Debug)]
pub struct Origin {
    /// `None` for a generator, and for a search.
    pub source: Option<Source>,
    /// `None` for one of Reflector's or Flagger's copies.
    pub writer: Option<Arc<ExternalSecret>>,
    /// The place among the writer's fetches.
    pub(super) fetch: Option<usize>,
    pub form: Form,
    /// The key has other inputs, or may have, so a change of it does not show that this one changed.
    pub is_a_guess: bool,
    pub changes_at_each_sync: bool,
}

impl Origin {
    pub fn fetch(&self) -> Option<&Fetch> {
        self.writer.as_ref()?.fetches.get(self.fetch?)
    }

    pub fn is_pinned(&self) -> bool {
        self.fetch().is_some_and(|fetch| fetch.pinned_version.is_some())
    }

    /// Whether the key is its source, byte for byte.
    pub fn is_plain(&self) -> bool {
        self.form == Form::Plain && !self.is_a_guess
    }

    /// Whether the source let the key have what it got at this time. A tenant shares no credential by merely naming it.
    pub fn is_verified(&self, changed_at: Timestamp) -> bool {
        self.writer.as_ref().is_none_or(|writer| writer.brought_data_of(changed_at))
    }
}

impl Key {
    pub fn is(&self, other: &Self) -> bool {
        (self.cluster, &self.secret, &self.name) == (other.cluster, &other.secret, &other.name)
    }

    /// The key as the source of its copies.
    pub fn as_source(&self) -> Source {
        Source::secret(self.cluster, &self.secret, &self.name)
    }

    pub fn writers(&self) -> impl Iterator<Item = &Arc<ExternalSecret>> {
        self.origins.iter().filter_map(|origin| origin.writer.as_ref())
    }

    /// The latest that it can have changed. With no record, it counts as the oldest.
    pub fn changed_by(&self) -> Timestamp {
        self.change.map_or(Timestamp::UNIX_EPOCH, Change::time)
    }

    /// Whether the webhook saw it change, for another reason than that each sync changes it.
    pub fn has_rotated(&self) -> bool {
        matches!(self.change, Some(Change::At(_))) && !self.origins.iter().any(|origin| origin.changes_at_each_sync)
    }

    /// Whether an edit of its ExternalSecret, such as of a template, may be why it last changed.
    pub fn has_changed_with_its_spec(&self) -> bool {
        let mut edits = self.writers().filter_map(|writer| writer.content_written);
        edits.any(|edited| self.changed_by().duration_since(edited).abs() <= TOGETHER)
    }

    /// The last time at which its source is known to have had the value that it has.
    pub fn current_at(&self) -> Timestamp {
        let last_sync = self.writers().map(|writer| writer.synced_at).min().flatten();
        self.changed_by().max(last_sync.unwrap_or_default())
    }

    /// Whether the last changes of two keys can be one rotation: the later came by its next refresh, and the earlier
    /// is not better explained as a late sync of the change before it.
    fn may_be_one_rotation(&self, other: &Self) -> bool {
        let (first, last) = if self.changed_by() <= other.changed_by() { (self, other) } else { (other, self) };
        let gap = last.changed_by().duration_since(first.changed_by());
        let is_late_for = |previous| first.changed_by().duration_since(previous) <= gap.min(first.longest_delay());
        gap <= last.longest_delay() && !last.previous.is_some_and(is_late_for)
    }

    /// How long after the provider it may get a value.
    fn longest_delay(&self) -> SignedDuration {
        let interval = self.writers().find_map(|writer| writer.refresh_interval()).unwrap_or(USUAL_INTERVAL);
        interval.saturating_add(TOGETHER)
    }

    pub fn changed_in_step_with(&self, other: &Self) -> bool {
        !self.is_as_created && !other.is_as_created && self.may_be_one_rotation(other)
    }

    /// By times alone, for keys of one credential: the other has had a rotation since this one last synced.
    pub fn is_behind(&self, other: &Self) -> bool {
        if self.is(other) {
            return self.changed_by() < other.changed_by();
        }
        self.current_at() < other.changed_by() && !other.is_as_created && !self.changed_in_step_with(other)
    }

    /// Or times cannot tell: the other is new, or this one's last change may have been a late sync of the value that the
    /// other had before.
    pub fn may_be_behind(&self, other: &Self) -> bool {
        let may_be_late_for = |earlier: Timestamp| {
            self.previous.is_none_or(|own| own < earlier)
                && self.changed_by().duration_since(earlier) <= self.longest_delay()
        };
        let is_in_doubt = other.is_as_created || other.previous.is_some_and(may_be_late_for);
        self.is_behind(other) || (self.current_at() < other.changed_by() && is_in_doubt)
    }

    /// Whether the other key's last change may have been no more than a late sync of this key's value.
    pub fn may_have_value_of(&self, later: &Self) -> bool {
        let is_in_time = later.changed_by().duration_since(self.changed_by()) <= later.longest_delay();
        let had_it_before =
            later.previous.is_some_and(|previous| self.changed_by().duration_since(previous) <= TOGETHER);
        !self.is(later) && (later.is_as_created || (is_in_time && !had_it_before))
    }

    /// Whether times show that the two have one value. The key that changed first must have been current when the other changed.
    pub fn has_value_of(&self, other: &Self) -> bool {
        if self.secret == other.secret {
            return self.changed_by() == other.changed_by();
        }
        let is_current_at =
            |ours: &Self, theirs: &Self| theirs.changed_by().duration_since(ours.current_at()) <= TOGETHER;
        let one_is_behind = self.is_behind(other) || other.is_behind(self);
        !one_is_behind && is_current_at(self, other) && is_current_at(other, self) && self.may_be_one_rotation(other)
    }
}
