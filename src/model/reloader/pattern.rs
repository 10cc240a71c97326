//! Reloader's reload lists: comma-separated Go regular expressions, each put between `^` and `$` with no grouping.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use regex_automata::meta::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::go_regex::translate;

/// Bounds the work that one object can cause. Plain names are not counted.
const MAX_EXPRESSIONS: usize = 64;
const MAX_EXPRESSION_BYTES: usize = 1 << 20;
/// Anyone who can write an annotation can add to the compiled expressions, so past this size they are dropped.
const MAX_COMPILED_BYTES: usize = 8 << 20;
/// What an entry takes in the map, besides its text and its automaton.
const ENTRY_BYTES: usize = 2048;

#[derive(Clone)]
enum Expression {
    Compiled(Arc<Regex>),
    /// Go takes it, but it matches nothing here.
    TooLarge,
    RefusedByGo,
}

struct Compiled {
    by_entry: BTreeMap<Box<str>, Expression>,
    bytes: usize,
}

/// Compiling costs far more than matching, and the same few lists are met again and again.
static COMPILED: Mutex<Compiled> = Mutex::new(Compiled { by_entry: BTreeMap::new(), bytes: 0 });

fn expression(entry: &str) -> Expression {
    if let Some(known) = COMPILED.lock().by_entry.get(entry) {
        return known.clone();
    }
    let config = Regex::config().nfa_size_limit(Some(MAX_EXPRESSION_BYTES)).hybrid(false);
    let (expression, bytes) =
        match translate(entry).map(|source| Regex::builder().configure(config).build(&source).ok()) {
            None => (Expression::RefusedByGo, 0),
            Some(None) => (Expression::TooLarge, 0),
            Some(Some(regex)) => {
                let bytes = regex.memory_usage();
                (Expression::Compiled(Arc::new(regex)), bytes)
            }
        };
    let mut compiled = COMPILED.lock();
    if compiled.bytes > MAX_COMPILED_BYTES {
        *compiled = Compiled { by_entry: BTreeMap::new(), bytes: 0 };
    }
    compiled.bytes += ENTRY_BYTES + entry.len() + bytes;
    compiled.by_entry.insert(entry.into(), expression.clone());
    expression
}

pub fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

pub fn matches(list: &str, name: &str) -> bool {
    let plain = |entry: &str| {
        entry.len() == name.len() && entry.bytes().zip(name.bytes()).all(|(want, got)| want == got || want == b'.')
    };
    let matches = |entry| matches!(expression(entry), Expression::Compiled(regex) if regex.is_match(name));
    entries(list).any(|entry| is_plain(entry) && plain(entry)) || expressions(list).any(matches)
}

/// Whether a Go expression finds anything in the text. `None` when it cannot be compiled.
pub fn finds(go_expression: &str, text: &str) -> Option<bool> {
    match expression(&format!("(?s:.*)(?:{go_expression})(?s:.*)")) {
        Expression::Compiled(regex) => Some(regex.is_match(text)),
        Expression::TooLarge | Expression::RefusedByGo => None,
    }
}

/// The first entry that Go would refuse to compile.
pub fn invalid(list: &str) -> Option<&str> {
    expressions(list).find(|entry| matches!(expression(entry), Expression::RefusedByGo))
}

/// The first entry that needs a character which no object's name has, such as the slash of `namespace/name`.
pub fn unmatchable(list: &str) -> Option<&str> {
    let is_unmatchable = |entry: &&str| {
        let tree = translate(entry).and_then(|source| regex_syntax::parse(&source).ok());
        tree.is_some_and(|tree| !may_match_a_name(&tree))
    };
    entries(list).filter(|entry| !may_be_a_name(entry)).take(MAX_EXPRESSIONS).find(is_unmatchable)
}

const NAME_CHARACTERS: &str = "abcdefghijklmnopqrstuvwxyz0123456789-.";

/// A manifest may have a variable in place of the name.
pub fn may_be_a_name(entry: &str) -> bool {
    entry.chars().all(|c| NAME_CHARACTERS.contains(c)) || ["{{", "${", "$("].iter().any(|start| entry.contains(start))
}

fn may_match_a_name(tree: &Hir) -> bool {
    match tree.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => true,
        HirKind::Literal(literal) => literal.0.iter().all(|byte| NAME_CHARACTERS.as_bytes().contains(byte)),
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().any(|range| NAME_CHARACTERS.chars().any(|c| (range.start()..=range.end()).contains(&c)))
        }
        HirKind::Repetition(repetition) => repetition.min == 0 || may_match_a_name(&repetition.sub),
        HirKind::Capture(capture) => may_match_a_name(&capture.sub),
        HirKind::Concat(parts) => parts.iter().all(may_match_a_name),
        HirKind::Alternation(choices) => choices.iter().any(may_match_a_name),
    }
}

fn is_plain(entry: &str) -> bool {
    entry.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

fn expressions(list: &str) -> impl Iterator<Item = &str> {
    entries(list).filter(|entry| !is_plain(entry)).take(MAX_EXPRESSIONS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_match_whole_names_without_grouping() {
        for (list, name) in [("a, db ,c", "db"), ("db-.*", "db-1"), ("a.b", "a-b"), ("a|b", "a-tail"), ("(, db", "db")]
        {
            assert!(matches(list, name), "{list} {name}");
        }
        for (list, name) in [("", "db"), ("db", "db-1"), ("db-*", "db-1"), ("(a|b)", "a-tail")] {
            assert!(!matches(list, name), "{list} {name}");
        }
    }

    #[test]
    fn an_entry_is_unmatchable_only_if_no_name_can_match_it() {
        for entry in ["shop/db", ".*/db", "db api", "db;api", "\"db\"", "DB", "db_1", "(a/b|c/d)", "[A-Z]+"] {
            assert_eq!(unmatchable(&format!("api, {entry}")), Some(entry));
        }
        for entry in ["db", "db-.*", "[^/]+", "(shop/)?db", "shop/db|db", "(?i)DB", r"\w+", "${DB}", "{{ .Db }}", "(a/"]
        {
            assert_eq!(unmatchable(entry), None, "{entry}");
        }
    }

    #[test]
    fn validity_is_gos() {
        for entry in [
            r"db[\w-.]*",
            r"\101",
            "[+--]",
            "*-db",
            "{{ .Values.x }}",
            "a{",
            "[[]",
            "[]a]",
            r"\Qa(\E",
            r"\pL+",
            r"\p{Greek}",
            "[[:alpha:]]+",
        ] {
            assert_eq!(invalid(entry), None, "{entry}");
        }
        for entry in [
            "(?x)db",
            "[[:nope:]]",
            r"\p{Nope}",
            "db[",
            "(db",
            "db)",
            "a**",
            "a++",
            "a{1001}",
            "(?!a)b",
            r"\u0041",
            r"(a)\1",
            "[z-a]",
        ] {
            assert_eq!(invalid(entry), Some(entry));
        }
    }
}
