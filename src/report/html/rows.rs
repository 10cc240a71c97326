//! What the filter works on. It chooses pairs of a Secret and a workload, and all else on the page follows from them.
//!
//! | A row is about | It is shown when |
//! |---|---|
//! | A Secret and a workload | That pair is chosen |
//! | One of the two, or their Namespace | Any pair with that object is chosen |
//! | No object | Always, as it may concern any |
//!
//! Every number on the page is a count of rows. The script counts again in the same way when some are hidden.

use std::collections::{BTreeSet, HashMap, HashSet};

use maud::{Markup, html};

use super::{Tone, text};
use crate::model::resource::id::Id;

#[derive(Default)]
pub struct Rows {
    /// On a page of several clusters, the one whose objects are being added.
    pub context: String,
    objects: Vec<Names>,
    by_name: HashMap<String, Object>,
    tallies: Vec<Tally>,
}

/// A place in the page's list of objects.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Object(usize);

/// What the filter finds an object by.
struct Names {
    namespace: String,
    others: BTreeSet<String>,
}

/// The name of a count, and the object that adds one to it however many rows say so. With no object, each row adds one.
type Tally = (&'static str, Option<Object>);

pub struct Row {
    class: &'static str,
    tone: Tone,
    about: Vec<Object>,
    tallies: Vec<Tally>,
}

impl Row {
    pub fn new(class: &'static str, tone: Tone, about: impl IntoIterator<Item = Object>) -> Self {
        let mut about = Vec::from_iter(about);
        about.dedup();
        Self { class, tone, about, tallies: Vec::new() }
    }

    pub fn adds_one_to(mut self, names: impl IntoIterator<Item = &'static str>) -> Self {
        self.tallies.extend(names.into_iter().map(|name| (name, None)));
        self
    }

    pub fn counts(mut self, object: Object, names: impl IntoIterator<Item = &'static str>) -> Self {
        self.tallies.extend(BTreeSet::from_iter(names).into_iter().map(|name| (name, Some(object))));
        self
    }
}

impl Rows {
    pub fn object(&mut self, id: &Id) -> Object {
        self.named(id.kind.name(), &id.namespace, &id.name, None)
    }

    /// A pod stands for its workload, and an ExternalSecret for its Secret.
    pub fn merge(&mut self, id: &Id, into: Object) {
        self.named(id.kind.name(), &id.namespace, &id.name, Some(into));
    }

    /// For a line that begins as in "Deployment shop/api: ".
    pub fn subject_of(&mut self, line: &str) -> Option<Object> {
        let [kind, object] = Vec::from_iter(line.split_once(": ")?.0.split(' '))[..] else { return None };
        object.split_once('/').map(|(namespace, name)| self.named(kind, namespace, name, None))
    }

    fn named(&mut self, kind: &str, namespace: &str, name: &str, same_as: Option<Object>) -> Object {
        let object = *self.by_name.entry(format!("{} {kind} {namespace}/{name}", self.context)).or_insert_with(|| {
            same_as.unwrap_or_else(|| {
                self.objects.push(Names { namespace: namespace.to_owned(), others: BTreeSet::new() });
                Object(self.objects.len() - 1)
            })
        });
        let names = [name.to_owned(), format!("{namespace}/{name}"), format!("{kind}/{name}"), self.context.clone()];
        self.add_names(object, names);
        object
    }

    pub fn add_names(&mut self, object: Object, names: impl IntoIterator<Item = impl ToString>) {
        self.objects[object.0].others.extend(names.into_iter().map(text).filter(|name| !name.is_empty()));
    }

    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.objects.iter().map(|names| &*names.namespace).collect()
    }

    /// For the script: a line for each object, with its namespace and then its names, between tabs.
    pub fn list_of_objects(&self) -> Markup {
        html! {
            div #objects hidden {
                @for Names { namespace, others } in &self.objects { (text(namespace)) @for name in others { "\t" (name) } "\n" }
            }
        }
    }

    pub fn add(&mut self, row: Row, content: Markup) -> Markup {
        let about = Vec::from_iter(row.about.iter().map(|Object(number)| number.to_string()));
        let token =
            |&(name, object): &Tally| object.map_or(name.to_owned(), |Object(number)| format!("{name}={number}"));
        let tokens = Vec::from_iter(row.tallies.iter().map(token));
        self.tallies.extend(row.tallies);
        html! {
            div class={"item " (row.class) " " (row.tone.class())} data-about=(about.join(" ")) data-tallies=(tokens.join(" ")) { (content) }
        }
    }

    /// Also gives the counts of the rows that `draw` adds. The script counts within the nearest element of class `scope`.
    pub fn counting(&mut self, draw: impl FnOnce(&mut Self) -> Markup) -> (Markup, Counts) {
        let start = self.tallies.len();
        let (markup, mut counts, mut seen) = (draw(self), HashMap::new(), HashSet::new());
        for &(name, object) in &self.tallies[start..] {
            if object.is_none() || seen.insert((name, object)) {
                *counts.entry(name).or_default() += 1;
            }
        }
        (markup, Counts(counts))
    }
}

pub struct Counts(HashMap<&'static str, usize>);

impl Counts {
    pub fn of(&self, name: &str) -> usize {
        self.0.get(name).copied().unwrap_or(0)
    }

    /// Such as "2 workloads". The unit may be empty.
    pub fn counter(&self, name: &str, unit: &str) -> Markup {
        let count = self.of(name);
        html! {
            span data-counts=(name) data-unit=(unit) { b { (count) } span { @if !unit.is_empty() { " " (unit) @if count != 1 { "s" } } } }
        }
    }

    pub fn tile(&self, name: &str, unit: &str, label: &str, tone: Tone) -> Markup {
        html! { li class=(tone.class()) data-empty[self.of(name) == 0] { (self.counter(name, unit)) " " (label) } }
    }

    /// It is left out at zero.
    pub fn badge(&self, name: &str, unit: &str, label: &str, tone: Tone) -> Markup {
        html! { @if self.of(name) > 0 { span class={"badge " (tone.class())} { (self.counter(name, unit)) " " (label) } " " } }
    }
}
