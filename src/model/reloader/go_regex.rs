//! Go's regular expressions, rewritten in Rust's dialect.

use std::convert::Infallible;

use regex_syntax::ast::{self, Ast, Flag, RepetitionKind, RepetitionRange};

const GO_MAX_REPEAT: u32 = 1000;

/// Rewrites an entry between `^` and `$`, as Reloader does, or gives `None` where Go refuses it.
pub fn translate(entry: &str) -> Option<String> {
    let anchored = format!("^{entry}$");
    let mut rest = anchored.as_str();
    let mut out = String::new();
    while let Some(c) = rest.chars().next() {
        if let Some(quoted) = rest.strip_prefix("\\Q") {
            let (quoted, after) = quoted.split_once("\\E").unwrap_or((quoted, ""));
            out.push_str(&regex_syntax::escape(quoted));
            rest = after;
        } else if c == '\\' {
            out.push_str(&escape(&mut rest, "AbBz")?.0);
        } else if c == '[' {
            out.push_str(&class(&mut rest)?);
        } else {
            rest = &rest[c.len_utf8()..];
            // Where Rust sees a broken repetition, Go sees a brace.
            out.extend((c == '{' && !starts_with_count(rest)).then_some('\\'));
            out.push(c);
        }
    }
    let tree = ast::parse::Parser::new().parse(&out).ok()?;
    ast::visit(&tree, GoAccepts(true)).is_ok_and(|accepted| accepted).then_some(out)
}

/// Takes an escape off the text, and says whether it stands for a single character.
fn escape(rest: &mut &str, assertions: &str) -> Option<(String, bool)> {
    let letter = rest[1..].chars().next().filter(char::is_ascii)?;
    let octal = rest[1..].bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
    let length = match letter {
        'p' | 'P' | 'x' if rest[2..].starts_with('{') => rest.find('}')? + 1,
        'p' | 'P' => 3,
        'x' => 4,
        '0'..='7' if letter == '0' || octal > 1 => 1 + octal,
        _ if !letter.is_ascii_alphanumeric() || "dDsSwWafnrtv".contains(letter) || assertions.contains(letter) => 2,
        _ => return None,
    };
    let (text, after) = rest.split_at_checked(length)?;
    *rest = after;
    let text = match letter {
        '0'..='7' => format!("\\x{{{:x}}}", u32::from_str_radix(&text[1..], 8).ok()?),
        'p' | 'P' => regex_syntax::parse(&text.replace("{^", "{")).ok().map(|_| text.replace("{^", "{"))?,
        _ if letter.is_ascii_alphanumeric() => text.to_owned(),
        _ => regex_syntax::escape(&text[1..]),
    };
    Some((text, !"dDsSwWpP".contains(letter)))
}

/// Takes a bracketed class off the text. Go reads `[`, `&&`, `--` and a `-` that is in no range as themselves.
fn class(rest: &mut &str) -> Option<String> {
    let item = |rest: &mut &str| match rest.chars().next()? {
        '\\' => escape(rest, ""),
        c => {
            *rest = &rest[c.len_utf8()..];
            Some((regex_syntax::escape(c.encode_utf8(&mut [0; 4])), true))
        }
    };
    let opening = if rest.starts_with("[^") { "[^" } else { "[" };
    let mut out = opening.to_owned();
    *rest = &rest[opening.len()..];
    while out == opening || !rest.starts_with(']') {
        if let Some((name, after)) = rest.strip_prefix("[:").and_then(|named| named.split_once(":]")) {
            ast::ClassAsciiKind::from_name(name.strip_prefix('^').unwrap_or(name))?;
            out.extend(["[:", name, ":]"]);
            *rest = after;
            continue;
        }
        let (low, is_character) = item(rest)?;
        out.push_str(&low);
        if is_character && rest.starts_with('-') && !rest.starts_with("-]") {
            *rest = &rest[1..];
            out.extend(["-", &item(rest)?.0]);
        }
    }
    *rest = &rest[1..];
    Some(out + "]")
}

fn starts_with_count(text: &str) -> bool {
    let after = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = text.len() - after.len();
    after.starts_with('}') && (digits == 1 || (digits > 1 && !text.starts_with('0')))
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
        let flags = match node {
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        let is_foreign = |flag| flags.is_some_and(|flags| flags.flag_state(flag).is_some());
        self.0 &= ![Flag::IgnoreWhitespace, Flag::Unicode, Flag::CRLF].into_iter().any(is_foreign);
        Ok(())
    }
}
