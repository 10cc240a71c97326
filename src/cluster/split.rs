//! Cuts the items out of a JSON list as it streams in, so that memory holds one item and never a page.

#[derive(Default)]
pub struct Splitter {
    /// All that lies outside the items: a list with none, once the stream has ended.
    pub envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    in_items: bool,
    in_string: bool,
    escaped: bool,
}

impl Splitter {
    pub fn feed(&mut self, chunk: &[u8], mut emit: impl FnMut(&[u8])) {
        // Where the bytes begin that have been scanned and not yet stored.
        let mut start = 0;
        let mut at = 0;
        while at < chunk.len() {
            if self.in_string {
                at = self.skip_string(chunk, at);
                continue;
            }
            let byte = chunk[at];
            at += 1;
            match byte {
                b'"' => self.in_string = true,
                b'[' | b'{' => {
                    self.depth += 1;
                    if self.depth == 2 && byte == b'[' {
                        self.envelope.extend(&chunk[start..at]);
                        self.in_items = true;
                    } else if self.depth == 3 && self.in_items {
                        start = at - 1;
                    }
                }
                b']' | b'}' => {
                    self.depth = self.depth.saturating_sub(1);
                    if self.depth == 2 && self.in_items {
                        self.item.extend(&chunk[start..at]);
                        emit(&self.item);
                        self.item.clear();
                    } else if self.depth == 1 && self.in_items {
                        start = at - 1;
                        self.in_items = false;
                    }
                }
                _ => {}
            }
        }
        if !self.in_items {
            self.envelope.extend(&chunk[start..]);
        } else if self.depth > 2 {
            self.item.extend(&chunk[start..]);
        }
    }

    fn skip_string(&mut self, chunk: &[u8], at: usize) -> usize {
        if std::mem::take(&mut self.escaped) {
            return at + 1;
        }
        let Some(offset) = memchr::memchr2(b'"', b'\\', &chunk[at..]) else { return chunk.len() };
        self.escaped = chunk[at + offset] == b'\\';
        self.in_string = self.escaped;
        at + offset + 1
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::fixture::seeded;

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn items_come_out_whole_however_the_stream_is_cut(
            texts in prop::collection::vec(r#"[\[\]{}"\\,aé]{0,8}"#, 0..5),
            size in 1..40usize,
        ) {
            let items: Vec<_> = texts.iter().map(|text| json!({text: [{"x": text}, [1]]})).collect();
            let list = |items: &[Value]| json!({"a": "[{", "items": items, "metadata": {"deep": {"continue": "]"}}});
            let mut splitter = Splitter::default();
            let mut found = Vec::new();
            for chunk in list(&items).to_string().as_bytes().chunks(size) {
                splitter.feed(chunk, |item| found.push(serde_json::from_slice::<Value>(item).unwrap()));
            }
            prop_assert_eq!(found, items);
            prop_assert_eq!(serde_json::from_slice::<Value>(&splitter.envelope).unwrap(), list(&[]));
        }
    }
}
