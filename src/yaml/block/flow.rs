//! Flow style that ends on the line where it begins, as in `args: ["-v", "2"]`.

use super::{MAX_DEPTH, MAX_KEY_BYTES, Reader, node};
use crate::yaml::node::Node;

impl Reader<'_> {
    /// A list in brackets, a map in braces, or a scalar inside one of them.
    pub(super) fn flow(&mut self, start: usize, depth: usize) -> Option<Node> {
        let (is_list, closer) = match self.byte(start) {
            _ if depth >= MAX_DEPTH => return None,
            b'[' => (true, b']'),
            b'{' => (false, b'}'),
            _ => return Some(self.scalar(start..self.flow_scalar_end(start)?)),
        };
        let (mut at, held) = (self.after_spaces(start + 1), self.pending.len());
        while self.byte(at) != closer {
            if !is_list {
                let is_key = |&end: &usize| self.is_indicator(end, b':') && end - at <= MAX_KEY_BYTES;
                let colon = self.flow_scalar_end(at).filter(is_key)?;
                self.pending.push(self.scalar(at..colon));
                at = self.after_spaces(colon + 1);
            }
            let value = self.flow(at, depth + 1)?;
            at = self.after_spaces(value.span.end);
            self.pending.push(value);
            match self.byte(at) {
                b',' => at = self.after_spaces(at + 1),
                next if next == closer => {}
                _ => return None,
            }
        }
        Some(node(self.close(held, is_list, true)?, start..at + 1))
    }

    /// A plain scalar is cut short at any sign that flow style may give a meaning, and the caller declines what is left.
    fn flow_scalar_end(&self, start: usize) -> Option<usize> {
        let is_sign = |at: usize| b",[]{}?#\n".contains(&self.byte(at));
        let is_end =
            |&at: &usize| is_sign(at) || (self.byte(at) == b':' && (self.byte(at + 1) == b' ' || is_sign(at + 1)));
        match self.byte(start) {
            b'"' | b'\'' => self.scalar_end(start),
            first if first == b':' || is_sign(start) || !self.begins_plain(start) => None,
            _ => (start..).find(is_end).map(|end| start + self.text[start..end].trim_ascii_end().len()),
        }
    }
}
