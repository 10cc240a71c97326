//! Any one YAML document, by way of libyaml-safer. It and kubectl's parser both descend from libyaml, and are known to
//! differ on `?` and `:` in an unquoted scalar in flow style.

use std::cell::Cell;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use libyaml_safer::{EventData, MappingStyle, Parser, ScalarStyle, SequenceStyle};

use super::build::{Builder, CollectionKind, resolve};
use super::node::Value;
use super::read::{Fault, FaultKind};

pub fn read(text: &str, document: Range<usize>, builder: &mut Builder) -> Result<(), Fault> {
    // The `---` before it was cut off, and without that the parser takes no empty document.
    let first_line = text[document.clone()].lines().find(|line| !is_blank(line));
    if first_line.is_some_and(is_document_end) {
        return check_rest(text, document);
    }
    builder.start_document();
    contain_panic(|| parse(text, document.clone(), builder), document.start)
}

fn is_blank(line: &str) -> bool {
    matches!(line.trim_start().chars().next(), None | Some('#'))
}

fn is_document_end(line: &str) -> bool {
    line.strip_prefix("...").is_some_and(is_blank)
}

/// `rest` runs from the end of a document's content up to the next `---`.
fn check_rest(text: &str, rest: Range<usize>) -> Result<(), Fault> {
    let at = rest.start;
    if text.get(rest).unwrap_or_default().lines().all(|line| is_blank(line.trim_start().trim_start_matches('.'))) {
        return Ok(());
    }
    let message = "kubectl ignores what follows the end of a document, up to the next ---".to_owned();
    Err(Fault { at, message, kind: FaultKind::Ignored })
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
    let mut flow_depth = 0usize;
    loop {
        let event = parser.parse().map_err(|error| describe(&error, source, base))?;
        let span = offset(event.start_mark)..offset(event.end_mark);
        match event.data {
            EventData::StreamStart { .. } | EventData::DocumentStart { .. } => {}
            EventData::StreamEnd => return Ok(()),
            EventData::DocumentEnd { .. } => return check_rest(text, span.start..document.end),
            EventData::Alias { anchor } => builder.alias(&anchor, span.start)?,
            EventData::Scalar { anchor, tag, value, style, .. } => {
                if flow_depth > 0 && style == ScalarStyle::Plain && value.contains('?') {
                    return Err(Fault::foreign(span.start, "kubectl needs quotes around a value with ? in flow style"));
                }
                let is_typed = |tag: String| {
                    ["bool", "int", "float", "null"].iter().any(|t| tag == format!("tag:yaml.org,2002:{t}"))
                };
                let resolves = tag.map_or(style == ScalarStyle::Plain, is_typed);
                builder.scalar(if resolves { resolve(&value) } else { Value::Text(value.into()) }, span, anchor)?;
            }
            EventData::SequenceStart { anchor, style, .. } => {
                flow_depth += usize::from(style == SequenceStyle::Flow);
                builder.open(span.start, anchor, CollectionKind::List)?
            }
            EventData::MappingStart { anchor, style: MappingStyle::Flow, .. } => {
                flow_depth += 1;
                builder.open(span.start, anchor, CollectionKind::FlowMap)?
            }
            EventData::MappingStart { anchor, .. } => builder.open(span.start, anchor, CollectionKind::BlockMap)?,
            EventData::SequenceEnd | EventData::MappingEnd => {
                // Nothing in block style can be inside flow style.
                flow_depth = flow_depth.saturating_sub(1);
                builder.close(span.end)?
            }
        }
    }
}

/// `source` is the document, which starts at `base` in the file.
fn describe(error: &libyaml_safer::Error, source: &str, base: usize) -> Fault {
    let (context, opening) = (error.context().unwrap_or_default(), error.context_mark().map(|m| m.index as usize));
    let noticed = match error.kind() {
        libyaml_safer::ErrorKind::Reader => source.find(|c: char| c.is_control() && !"\t\r\n\u{85}".contains(c)),
        _ => error.problem_mark().map(|mark| mark.index as usize),
    };
    // What is never closed, and a key with no colon, are noticed later than where they are to be mended.
    let at = noticed.filter(|&at| at < source.len() && !context.contains("simple key")).or(opening).unwrap_or(0);
    let lines_open = match opening {
        Some(opening) if context.contains("a flow ") => {
            source.get(opening..at).unwrap_or_default().matches('\n').count()
        }
        _ => 0,
    };
    let above = match lines_open {
        0 => String::new(),
        1 => " that opens on the line above".to_owned(),
        lines => format!(" that opens {lines} lines above"),
    };
    Fault::syntax(base + at.min(source.len()), format!("{} {context}{above}", error.problem()).trim_end())
}

/// The parser panics on some malformed input, such as a tag that ends in a comma. That is a syntax error like any other.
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
