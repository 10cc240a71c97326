//! Splits a text into documents as kubectl does, and parses each on its own, so that a fault hides no other.

use std::ops::Range;

use super::build::{Builder, with_type_of_list};
use super::node::{Node, Value};
use super::{json, libyaml};

/// A file with more is no manifest that anyone will mend fault by fault.
const MAX_FAULTS: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// A byte offset in the text.
    pub at: usize,
    /// It never quotes the text.
    pub message: String,
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    Syntax,
    /// Valid YAML that kubectl does not take.
    Foreign,
    Limit,
    /// No error to kubectl, which passes over it without a word.
    Ignored,
}

impl Fault {
    pub fn syntax(at: usize, message: &str) -> Self {
        Self { at, message: message.to_owned(), kind: FaultKind::Syntax }
    }

    pub fn foreign(at: usize, message: &str) -> Self {
        Self { kind: FaultKind::Foreign, ..Self::syntax(at, message) }
    }

    pub fn limit(at: usize, message: String) -> Self {
        Self { at, message, kind: FaultKind::Limit }
    }
}

/// Hands over each document that is not empty, and in place of a List, its items.
pub fn objects(text: &str, mut take: impl FnMut(&Node)) -> Vec<Fault> {
    let mut flatten = |node: Node| flatten(&node, &mut take);
    let mut builder = Builder::new(text.len(), &mut flatten);
    let start = match json::read(text, &mut builder) {
        Ok(end) => end,
        Err(fault) => return vec![fault],
    };
    let mut faults = Vec::new();
    for document in split(text, start, &mut faults) {
        if faults.len() >= MAX_FAULTS {
            faults.push(Fault::limit(document.start, format!("it has {MAX_FAULTS} faults, and is read no further")));
            break;
        }
        faults.extend(libyaml::read(text, document, &mut builder).err());
        if faults.last().is_some_and(|fault| fault.kind == FaultKind::Limit) {
            break;
        }
    }
    let end = text.trim_end().len();
    for fault in &mut faults {
        fault.at = text.floor_char_boundary(fault.at.min(end));
    }
    faults
}

fn flatten(node: &Node, take: &mut impl FnMut(&Node)) {
    let items = match node.at("items").map(|items| &items.value) {
        Some(Value::List(items)) if node.text_at("kind").ends_with("List") => items,
        _ if matches!(node.value, Value::Null) => return,
        _ => return take(node),
    };
    for item in items.iter() {
        match with_type_of_list(item, node.entries()) {
            Some(typed) if item.entry("kind").is_none() => take(&typed),
            _ => flatten(item, take),
        }
    }
}

/// kubectl cuts at every line that begins with `---`, before any parsing.
fn split(text: &str, mut start: usize, faults: &mut Vec<Fault>) -> Vec<Range<usize>> {
    let mut documents = Vec::new();
    let separators = memchr::memmem::find_iter(text.as_bytes(), "\n---").map(|at| at + 1);
    for at in text.starts_with("---").then_some(0).into_iter().chain(separators) {
        let end = text[at..].find('\n').map_or(text.len(), |length| at + length + 1);
        if !matches!(text[at + 3..end].trim().chars().next(), None | Some('#')) && faults.len() < MAX_FAULTS {
            faults.push(Fault::foreign(at, "only a comment may follow --- on its line"));
        }
        documents.push(start.min(at)..at);
        start = end;
    }
    documents.push(start..text.len());
    documents.retain(|document| !document.is_empty());
    documents
}
