//! Splits a text into documents as kubectl does, and parses each on its own, so that a fault hides no other.

use std::cell::Cell;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use libyaml_safer::{EventData, MappingStyle, Parser, ScalarStyle};

use super::build::{Builder, resolve};
use super::json;
use super::node::{Node, Value};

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
        builder.start_document();
        faults.extend(contain_panic(|| parse(text, document.clone(), &mut builder), document.start).err());
        if faults.last().is_some_and(|fault| fault.kind == FaultKind::Limit) {
            break;
        }
    }
    faults.iter_mut().for_each(|fault| fault.at = text.floor_char_boundary(fault.at.min(text.trim_end().len())));
    faults
}

fn flatten(node: &Node, take: &mut impl FnMut(&Node)) {
    let Some(Value::List(items)) =
        node.at("items").map(|items| &items.value).filter(|_| node.text_at("kind").ends_with("List"))
    else {
        return if !matches!(node.value, Value::Null) {
            take(node)
        };
    };
    for item in items.iter() {
        match (&item.value, node.entry("kind").zip(node.entry("apiVersion"))) {
            // The items of a typed list, such as a DeploymentList, take their type from it.
            (Value::Map { entries, flow }, Some((kind, version))) if item.entry("kind").is_none() => {
                let mut kind = kind.clone();
                kind.value.value = Value::Text(node.text_at("kind").trim_end_matches("List").into());
                let inherited = [kind, version.clone()].map(|entry| super::node::Entry { merged: true, ..entry });
                let entries = entries.iter().cloned().chain(inherited).collect();
                take(&Node { value: Value::Map { entries, flow: *flow }, ..item.clone() });
            }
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
        if !matches!(text[at + 3..end].trim().chars().next(), None | Some('#')) {
            faults.push(Fault::foreign(at, "only a comment may follow --- on its line"));
        }
        documents.push(start.min(at)..at);
        start = end;
    }
    documents.push(start..text.len());
    documents.retain(|document| !document.is_empty());
    documents
}

fn parse(text: &str, document: Range<usize>, builder: &mut Builder) -> Result<(), Fault> {
    let source = text[document.clone()].strip_prefix('\u{feff}').unwrap_or(&text[document.clone()]);
    let base = document.end - source.len();
    let offset = |mark: libyaml_safer::Mark| (base + mark.index as usize).min(document.end);
    let mut parser = Parser::new();
    parser.set_encoding(libyaml_safer::Encoding::Utf8);
    // kubectl ends every line, the last too.
    let ending: &[u8] = if source.ends_with('\n') { b"" } else { b"\n" };
    parser.set_input(BufReader::with_capacity(4096, source.as_bytes().chain(ending)));
    loop {
        let event = parser.parse().map_err(|error| {
            let forbidden = || source.find(|c: char| c.is_control() && !"\t\r\n\u{85}".contains(c)).map(|at| base + at);
            let at = if error.kind() == libyaml_safer::ErrorKind::Reader {
                forbidden()
            } else {
                error.problem_mark().map(offset)
            };
            // What is never closed is noticed at the end, and is to be mended where it opens.
            let at = at.filter(|&at| at < document.end).or(error.context_mark().map(offset)).unwrap_or(base);
            Fault::syntax(at, format!("{} {}", error.problem(), error.context().unwrap_or_default()).trim_end())
        })?;
        let span = offset(event.start_mark)..offset(event.end_mark);
        match event.data {
            EventData::StreamStart { .. } | EventData::DocumentStart { .. } => {}
            EventData::StreamEnd => return Ok(()),
            EventData::DocumentEnd { .. } => {
                let is_content =
                    |line: &str| !matches!(line.trim().trim_start_matches('.').chars().next(), None | Some('#'));
                let rest = text.get(span.end..document.end).unwrap_or_default();
                let message = "kubectl ignores what follows the end of a document, up to the next ---".to_owned();
                return if rest.lines().any(is_content) {
                    Err(Fault { at: span.start, message, kind: FaultKind::Ignored })
                } else {
                    Ok(())
                };
            }
            EventData::Alias { anchor } => builder.alias(&anchor, span.start)?,
            EventData::Scalar { anchor, tag, value, style, .. } => {
                let is_typed = |tag: String| {
                    ["bool", "int", "float", "null"].iter().any(|t| tag == format!("tag:yaml.org,2002:{t}"))
                };
                let resolves = tag.map_or(style == ScalarStyle::Plain, is_typed);
                builder.scalar(if resolves { resolve(&value) } else { Value::Text(value.into()) }, span, anchor);
            }
            EventData::SequenceStart { anchor, .. } => builder.open(span.start, anchor, None)?,
            EventData::MappingStart { anchor, style, .. } => {
                builder.open(span.start, anchor, Some(style == MappingStyle::Flow))?
            }
            EventData::SequenceEnd | EventData::MappingEnd => builder.close(span.end)?,
        }
    }
}

/// libyaml-safer accepts just what kubectl's parser does, as both descend from libyaml. But it panics on some malformed
/// input, such as a tag that ends in a comma, and that is a syntax error like any other.
fn contain_panic(parse: impl FnOnce() -> Result<(), Fault>, at: usize) -> Result<(), Fault> {
    thread_local!(static PARSING: Cell<bool> = const { Cell::new(false) });
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !(PARSING.get() && info.location().is_some_and(|place| place.file().contains("libyaml-safer"))) {
                report(info);
            }
        }));
    });
    PARSING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(parse));
    PARSING.set(false);
    outcome.unwrap_or_else(|_| Err(Fault::syntax(at, "the document that begins here cannot be parsed")))
}
