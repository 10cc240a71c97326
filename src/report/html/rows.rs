//! What the filter works on. Each row says where it is and what it counts as, and every number on the page is a count
//! of rows. The script counts them in the same way when some are hidden.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::{Tone, text};
use crate::model::resource::id::Id;

#[derive(Default)]
pub struct Rows {
    pub namespaces: BTreeSet<String>,
    /// What has been counted under each name.
    tallies: BTreeMap<&'static str, BTreeSet<usize>>,
    /// Numbers stand for the things that several rows are about, to keep the page small.
    numbers: BTreeMap<Id, usize>,
    last_number: usize,
}

pub struct Row<'a> {
    pub class: &'static str,
    pub tone: Tone,
    pub has_old_data: bool,
    /// `None` for a row that may concern every namespace.
    pub subject: Option<&'a Id>,
    /// Each with the thing that is counted, or with `None` for the row itself.
    pub tallies: Vec<(&'static str, Option<&'a Id>)>,
}

impl<'a> Row<'a> {
    pub fn new(class: &'static str, tone: Tone, subject: Option<&'a Id>) -> Self {
        Self { class, tone, has_old_data: false, subject, tallies: Vec::new() }
    }
}

impl Rows {
    pub fn add(&mut self, row: Row, content: Markup) -> Markup {
        let mut tokens = Vec::new();
        for (name, thing) in row.tallies {
            self.last_number += 1;
            let number =
                thing.map_or(self.last_number, |id| *self.numbers.entry(id.clone()).or_insert(self.last_number));
            self.tallies.entry(name).or_default().insert(number);
            tokens.push(format!("{name}={number}"));
        }
        self.namespaces.extend(row.subject.map(|id| id.namespace.to_string()));
        html! {
            div class={"item " (row.class) " " (row.tone.class())} data-old-data[row.has_old_data]
                data-name=[row.subject.map(|id| text(format!("{}/{}", id.namespace, id.name)))] data-tallies=(tokens.join(" ")) { (content) }
        }
    }

    pub fn count(&self, tally: &str) -> usize {
        self.tallies.get(tally).map_or(0, BTreeSet::len)
    }

    /// Such as "2 workloads". The unit may be empty.
    pub fn counter(&self, tally: &str, unit: &str) -> Markup {
        let count = self.count(tally);
        html! {
            span data-counts=(tally) data-unit=(unit) { b { (count) } span { @if !unit.is_empty() { " " (unit) @if count != 1 { "s" } } } }
        }
    }
}
