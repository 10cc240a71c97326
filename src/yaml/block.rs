//! A quick reader for the plain block style in which most manifests are written. libyaml, which takes a character at
//! a time, is several times slower. This one never reports a fault: it declines whatever is wrong or unusual, such as
//! anchors, tags, tabs, and scalars or flow style that run over several lines, and libyaml has the last word on those.

mod flow;

use std::ops::Range;

use super::build::{entries, resolve};
use super::node::{Node, Value};

const MAX_DEPTH: usize = 100;
/// libyaml refuses a key of over 1,024 characters.
const MAX_KEY_BYTES: usize = 1000;

/// The nodes that libyaml would give for this document, or `None`.
pub fn read(text: &str, document: Range<usize>) -> Option<Node> {
    if !has_ordinary_characters(&text[document.clone()]) {
        return None;
    }
    let mut reader = Reader { text: &text[..document.end], at: document.start, column: None, pending: Vec::new() };
    reader.seek_content();
    let root = reader.collection(0)?;
    reader.column.is_none().then_some(root)
}

/// None that YAML forbids, or takes for a space or a line break, besides the usual two.
fn has_ordinary_characters(text: &str) -> bool {
    let is_plain = |byte: u8| byte == b'\n' || (b' '..=b'~').contains(&byte);
    let is_ordinary = |c: char| match u8::try_from(c) {
        Ok(byte) => is_plain(byte) || byte >= 0xa0,
        Err(_) => !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'),
    };
    // With no early exit, the first test is vectorised.
    text.bytes().fold(true, |all, byte| all & is_plain(byte)) || text.chars().all(is_ordinary)
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    /// Where the map or list entry that is next to be read begins on its line. `None` at the end.
    column: Option<usize>,
    /// The children of the collections that are open, a map's as keys and values in turn.
    pending: Vec<Node>,
}

impl Reader<'_> {
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(b'\n')
    }

    fn is_indicator(&self, at: usize, sign: u8) -> bool {
        self.byte(at) == sign && matches!(self.byte(at + 1), b' ' | b'\n')
    }

    fn after_spaces(&self, at: usize) -> usize {
        at + self.text.as_bytes()[at..].iter().take_while(|&&byte| byte == b' ').count()
    }

    fn next_line(&self, at: usize) -> usize {
        memchr::memchr(b'\n', &self.text.as_bytes()[at..]).map_or(self.text.len(), |length| at + length + 1)
    }

    /// From the start of a line, passes over blank lines and comments.
    fn seek_content(&mut self) {
        while self.at < self.text.len() {
            let first = self.after_spaces(self.at);
            if !matches!(self.byte(first), b'\n' | b'#') {
                (self.column, self.at) = (Some(first - self.at), first);
                return;
            }
            self.at = self.next_line(first);
        }
        self.column = None;
    }

    /// Where the next line starts, if at most a comment follows on this one.
    fn line_end(&self, at: usize) -> Option<usize> {
        let next = self.after_spaces(at);
        (self.byte(next) == b'\n' || (self.byte(next) == b'#' && next > at)).then(|| self.next_line(next))
    }

    fn resume_at(&mut self, line: usize) {
        self.at = line;
        self.seek_content();
    }

    fn collection(&mut self, depth: usize) -> Option<Node> {
        let (start, column, held) = (self.at, self.column.filter(|_| depth < MAX_DEPTH)?, self.pending.len());
        let is_list = self.is_indicator(start, b'-');
        while self.column == Some(column) && (!is_list || self.is_indicator(self.at, b'-')) {
            if !is_list {
                let key = self.key(depth)?;
                self.pending.push(key);
            }
            let value = self.value(column, is_list, depth)?;
            self.pending.push(value);
        }
        if self.column > Some(column) {
            return None;
        }
        Some(node(self.close(held, is_list, false)?, start..self.at))
    }

    /// Makes a collection of the pending children that follow the first `held`.
    fn close(&mut self, held: usize, is_list: bool, flow: bool) -> Option<Value> {
        let children = self.pending.drain(held..);
        Some(match is_list {
            true => Value::List(children.collect()),
            false => Value::Map { entries: entries(children).ok()?.into(), flow },
        })
    }

    /// Stops at the colon.
    fn key(&mut self, depth: usize) -> Option<Node> {
        let span = self.at..self.scalar_end(self.at).filter(|&end| self.is_indicator(end, b':'))?;
        let key = &self.text[span.clone()];
        // A List may be a dump of a whole cluster, which must not be held whole.
        let is_list = depth == 0 && key.trim_matches(['"', '\'']) == "items";
        self.at = span.end;
        (!is_list && key.len() <= MAX_KEY_BYTES && !key.starts_with("...") && !key.starts_with("---"))
            .then(|| self.scalar(span))
    }

    /// What follows the colon or dash at which the reader stands, in a collection at this column.
    fn value(&mut self, column: usize, in_list: bool, depth: usize) -> Option<Node> {
        let (sign, after) = (self.at, self.at + 1);
        if let Some(line) = self.line_end(after) {
            self.resume_at(line);
            let is_flush_list = !in_list && self.column == Some(column) && self.is_indicator(self.at, b'-');
            let is_nested = self.column > Some(column) || is_flush_list;
            return if is_nested { self.collection(depth + 1) } else { Some(node(Value::Null, after..after)) };
        }
        let start = self.after_spaces(after);
        let found = match self.byte(start) {
            b'|' => return self.literal(start, column),
            b'[' | b'{' => self.flow(start, depth + 1)?,
            _ => match self.scalar_end(start).filter(|&end| !self.is_indicator(end, b':')) {
                Some(end) => self.scalar(start..end),
                None if in_list => {
                    (self.at, self.column) = (start, Some(column + start - sign));
                    return self.collection(depth + 1);
                }
                None => return None,
            },
        };
        self.resume_at(self.line_end(found.span.end)?);
        Some(found)
    }

    /// For a scalar on one line, with no backslash between double quotes.
    fn scalar_end(&self, start: usize) -> Option<usize> {
        let find = |from: usize, a, b| {
            memchr::memchr3(a, b, b'\n', &self.text.as_bytes()[from..]).map_or(self.text.len(), |length| from + length)
        };
        let mut end = start;
        match self.byte(start) {
            b'"' => Some(find(start + 1, b'"', b'\\')).filter(|&at| self.byte(at) == b'"').map(|at| at + 1),
            b'\'' => {
                while self.byte(end) == b'\'' {
                    end = Some(find(end + 1, b'\'', b'\'')).filter(|&at| self.byte(at) == b'\'')? + 1;
                }
                Some(end)
            }
            _ if !self.begins_plain(start) => None,
            _ => loop {
                end = find(end + 1, b':', b'#');
                let is_comment = self.byte(end) == b'#' && self.byte(end - 1) == b' ';
                if self.byte(end) == b'\n' || is_comment || self.is_indicator(end, b':') {
                    return Some(start + self.text[start..end].trim_ascii_end().len());
                }
            },
        }
    }

    fn begins_plain(&self, at: usize) -> bool {
        match self.byte(at) {
            sign @ (b'-' | b'?' | b':') => !self.is_indicator(at, sign),
            b',' | b'[' | b']' | b'{' | b'}' | b'#' | b'&' | b'*' | b'!' | b'|' | b'>' | b'%' | b'@' | b'`' => false,
            _ => true,
        }
    }

    fn scalar(&self, span: Range<usize>) -> Node {
        let text = &self.text[span.clone()];
        let value = match self.byte(span.start) {
            b'"' => Value::Text(text[1..text.len() - 1].into()),
            b'\'' => Value::Text(text[1..text.len() - 1].replace("''", "'").into()),
            _ => resolve(text),
        };
        node(value, span)
    }

    /// A block of text after `|` or `|-`, whose first line is not blank.
    fn literal(&mut self, start: usize, column: usize) -> Option<Node> {
        let strips = self.byte(start + 1) == b'-';
        let mut line = self.line_end(start + 1 + usize::from(strips))?;
        let indent = self.after_spaces(line) - line;
        if indent <= column || self.byte(line + indent) == b'\n' {
            return None;
        }
        let mut text = String::new();
        while line < self.text.len() {
            let first = self.after_spaces(line).min(line + indent);
            if first < line + indent && self.byte(first) != b'\n' {
                break;
            }
            line = self.next_line(first);
            text += &self.text[first..line];
        }
        text.truncate(text.trim_end_matches('\n').len());
        text.extend((!strips).then_some('\n'));
        self.resume_at(line);
        Some(node(Value::Text(text.into()), start..line))
    }
}

fn node(value: Value, span: Range<usize>) -> Node {
    Node { value, span, anchor: None }
}

#[cfg(test)]
mod tests;
