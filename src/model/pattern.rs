//! Reloader's reload lists: comma-separated Go regular expressions, each put between `^` and `$` with no grouping.

use std::convert::Infallible;

use regex_syntax::ast::{self, Ast, RepetitionKind, RepetitionRange};

/// Bounds the work that one object can cause. Plain names are not counted.
const MAX_EXPRESSIONS: usize = 64;
const GO_MAX_REPEAT: u32 = 1000;

pub fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

pub fn matches(list: &str, name: &str) -> bool {
    let plain = |entry: &str| {
        entry.len() == name.len() && entry.bytes().zip(name.bytes()).all(|(want, got)| want == got || want == b'.')
    };
    let compile = |source: String| regex::RegexBuilder::new(&source).size_limit(1 << 20).build().ok();
    entries(list).any(|entry| is_plain(entry) && plain(entry))
        || expressions(list).filter_map(translate).filter_map(compile).any(|regex| regex.is_match(name))
}

/// The first entry that Go would refuse to compile.
pub fn invalid(list: &str) -> Option<&str> {
    expressions(list).find(|entry| translate(entry).is_none())
}

fn is_plain(entry: &str) -> bool {
    entry.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

fn expressions(list: &str) -> impl Iterator<Item = &str> {
    entries(list).filter(|entry| !is_plain(entry)).take(MAX_EXPRESSIONS)
}

/// Rewrites an entry in the `regex` crate's dialect, or gives `None` where Go refuses it.
fn translate(entry: &str) -> Option<String> {
    let anchored = format!("^{entry}$");
    let mut rest = anchored.as_str();
    let mut out = String::new();
    let mut class_start = None;
    while let Some(c) = rest.chars().next() {
        let mut taken = c.len_utf8();
        match (c, class_start) {
            ('\\', None) if rest.starts_with("\\Q") => {
                let (quoted, after) = rest[2..].split_once("\\E").unwrap_or((&rest[2..], ""));
                out.push_str(&regex::escape(quoted));
                taken = rest.len() - after.len();
            }
            ('\\', _) => {
                let escaped = rest[1..].chars().next()?;
                taken += escaped.len_utf8();
                match escaped {
                    'u' | 'U' => return None,
                    '<' | '>' => out.push(escaped),
                    'p' | 'P' | 'x' if rest[2..].starts_with('{') => {
                        taken = rest.find('}')? + 1;
                        out.push_str(&rest[..taken]);
                    }
                    _ => out.push_str(&rest[..taken]),
                }
            }
            ('[', None) => {
                taken += usize::from(rest.starts_with("[^"));
                out.push_str(&rest[..taken]);
                class_start = Some(out.len());
            }
            ('[', Some(_)) if rest.starts_with("[:") && rest.contains(":]") => {
                taken = rest.find(":]")? + 2;
                out.push_str(&rest[..taken]);
            }
            (']', Some(start)) if out.len() > start => {
                out.push(c);
                class_start = None;
            }
            // Literal in Go's classes, and operators in Rust's.
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', c]),
            ('{', None) if !starts_with_count(&rest[1..]) => out.push_str("\\{"),
            _ => out.push(c),
        }
        rest = &rest[taken..];
    }
    let tree = ast::parse::Parser::new().parse(&out).ok()?;
    ast::visit(&tree, GoAccepts(true)).is_ok_and(|accepted| accepted).then_some(out)
}

fn starts_with_count(text: &str) -> bool {
    let after = text.trim_start_matches(|c: char| c.is_ascii_digit());
    after.len() < text.len() && after.starts_with('}')
}

/// Finds what Rust's parser takes and Go's does not.
struct GoAccepts(bool);

impl ast::Visitor for GoAccepts {
    type Output = bool;
    type Err = Infallible;

    fn finish(self) -> Result<bool, Infallible> {
        Ok(self.0)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
        if let Ast::Repetition(repetition) = node {
            let too_many =
                matches!(repetition.op.kind, RepetitionKind::Range(RepetitionRange::Exactly(n)) if n > GO_MAX_REPEAT);
            self.0 &= !too_many && !matches!(*repetition.ast, Ast::Repetition(_));
        }
        Ok(())
    }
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
    fn validity_is_gos() {
        for entry in ["*-db", "{{ .Values.x }}", "a{", "[[]", "[]a]", r"\Qa(\E", r"\pL+", r"\p{Greek}", "[[:alpha:]]+"]
        {
            assert_eq!(invalid(entry), None, "{entry}");
        }
        for entry in ["db[", "(db", "db)", "a**", "a++", "a{1001}", "(?!a)b", r"\u0041", r"(a)\1", "[z-a]"] {
            assert_eq!(invalid(entry), Some(entry));
        }
    }
}
