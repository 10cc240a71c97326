//! Takes the values that a command was given out of whatever it prints. A name may equal one, and an error may quote one.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use memchr::memmem;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

use crate::model::credential::search::is_common;
use crate::model::text::printable;

/// A shorter value is part of any text, as `true` or `1` is.
const MIN_BYTES: usize = 5;

#[derive(Default)]
pub struct Hidden {
    /// Each without white space, as a line may be broken within it.
    forms: Vec<String>,
}

impl Hidden {
    pub const NOTHING: Self = Self { forms: Vec::new() };

    pub fn add(&mut self, value: &[u8]) {
        let text = String::from_utf8_lossy(value.trim_ascii());
        let in_json = |text: &str| serde_json::Value::from(text).to_string().trim_matches('"').to_owned();
        let in_url = percent_encode(text.as_bytes(), NON_ALPHANUMERIC).to_string();
        // As whoever quotes it may have it, and then as each of our formats would write that.
        for quoted in [text.to_string(), in_json(&text), in_url, STANDARD_NO_PAD.encode(value)] {
            let in_html = maud::html! { (printable(&quoted)) }.into_string();
            let forms = [in_json(&quoted), in_html, printable(&quoted), quoted];
            self.forms.extend(forms.map(|form| form.split_whitespace().collect()));
        }
        self.forms.retain(|form| form.len() >= MIN_BYTES);
        self.forms.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        self.forms.dedup();
    }

    pub fn filter(&self, text: &str) -> String {
        self.forms.iter().fold(text.to_owned(), |text, form| without(&text, form))
    }
}

fn without(text: &str, form: &str) -> String {
    let (places, dense): (Vec<_>, Vec<_>) = text.bytes().enumerate().filter(|(_, b)| !b.is_ascii_whitespace()).unzip();
    let (mut kept, mut done) = (String::new(), 0);
    for at in memmem::find_iter(&dense, form) {
        let (start, end) = (places[at], places[at + form.len() - 1] + 1);
        // Our own words and the names of JSON's fields say nothing of a common value, unless they go missing.
        let is_name_part = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let is_our_word = text[..start].ends_with(is_name_part)
            || text[end..].starts_with(is_name_part)
            || text[end..].starts_with("\":");
        if !(is_common(form.as_bytes()) && is_our_word) {
            kept += &text[done..start];
            kept += "[hidden]";
            done = end;
        }
    }
    kept + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filtered(value: &str, text: &str) -> String {
        let mut hidden = Hidden::default();
        hidden.add(value.as_bytes());
        hidden.filter(text)
    }

    #[test]
    fn a_value_is_hidden_in_each_format_and_across_a_broken_line() {
        for text in ["a<b \"c\" é1", "a<b\n    \"c\" é1", r#"a<b \"c\" é1"#, "a&lt;b &quot;c&quot; é1"] {
            assert_eq!(filtered("a<b \"c\" é1", &format!("said {text}.")), "said [hidden].");
        }
        assert_eq!(filtered("leaked-value", "Secret x/leaked-value-2"), "Secret x/[hidden]-2");
    }

    #[test]
    fn a_common_word_leaves_commands_and_fields_whole() {
        assert_eq!(filtered("secret", r#"secretwire {"secret": "secret"}"#), r#"secretwire {"secret": "[hidden]"}"#);
    }
}
