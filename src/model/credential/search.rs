//! Finding a secret value inside other data. Nothing here can be printed.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use memchr::memmem::Finder;

/// A shorter value would turn up by chance, so it is only compared whole.
pub const MIN_SEARCHED_BYTES: usize = 8;

/// Some values, in each of the forms in which programs store them.
#[derive(Default)]
pub struct Search {
    short: Vec<Vec<u8>>,
    needles: Vec<Finder<'static>>,
}

impl Search {
    /// For a value as a user saved it. Gives its length, or `None` when it is empty.
    ///
    /// An editor or a shell may have changed its encoding, and it may have been copied from a Secret's `data`. Were
    /// such a slip to make the search find nothing, that would pass for an all-clear.
    pub fn add_saved(&mut self, file: &[u8]) -> Option<usize> {
        let (text, ..) = encoding_rs::UTF_8.decode(file);
        let text = Some(text.trim()).filter(|text| !text.is_empty())?;
        self.add(file);
        self.add(text.as_bytes());
        if let Ok(decoded) = STANDARD.decode(text) {
            self.add(&decoded);
        }
        // Or it is a line of a `.env` file or of YAML, or has its quotes.
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-. \"".contains(c));
        let assigned = text.split_once(['=', ':']).filter(|(name, _)| is_name(name)).map_or(text, |(_, value)| value);
        let bare = assigned.trim().trim_matches(['"', '\'']);
        if bare.len() >= MIN_SEARCHED_BYTES && !bare.contains('\n') {
            self.add(bare.as_bytes());
        }
        Some(text.len())
    }

    /// Space around the value is dropped, which can only find more.
    pub fn add(&mut self, value: &[u8]) {
        let value = value.trim_ascii();
        if value.len() < MIN_SEARCHED_BYTES {
            self.short.extend((!value.is_empty()).then(|| value.to_vec()));
            return;
        }
        let mut forms = vec![value.to_vec()];
        forms.extend(escaped_forms(value));
        forms.extend(Vec::from_iter(forms.iter().flat_map(|form| base64_forms(form))));
        for form in forms {
            if self.needles.iter().all(|needle| needle.needle() != form) {
                self.needles.push(Finder::new(&form).into_owned());
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.short.is_empty() && self.needles.is_empty()
    }

    pub fn finds(&self, data: &[u8]) -> bool {
        self.short.iter().any(|value| value == data.trim_ascii()) || self.finds_inside(data)
    }

    /// False only where `finds` is false for every string in this JSON.
    pub fn may_find_in_json(&self, json: &[u8]) -> bool {
        let has_short =
            |value: &Vec<u8>| escaped_forms(value).iter().any(|form| memchr::memmem::find(json, form).is_some());
        self.short.iter().any(has_short)
            || self.finds_inside(json)
            // JSON escapes these again, or may.
            || self.needles.iter().any(|needle| needle.needle().iter().any(|byte| b"\\&'".contains(byte)))
    }

    fn finds_inside(&self, data: &[u8]) -> bool {
        let is_in = |data: &[u8]| self.needles.iter().any(|needle| needle.find(data).is_some());
        if self.needles.is_empty() || is_in(data) {
            return !self.needles.is_empty();
        }
        // Encoders differ in what they escape, so the data is decoded instead. A query has a plus for a space.
        let has_space = self.needles.iter().any(|needle| needle.needle().contains(&b' '));
        let is_in_decoded = |data: &[u8]| is_in(&Vec::from_iter(percent_encoding::percent_decode(data)));
        let with_spaces = || Vec::from_iter(data.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }));
        // `base64` wraps its lines.
        let unwrapped = || Vec::from_iter(data.iter().copied().filter(|byte| !byte.is_ascii_whitespace()));
        (data.contains(&b'\n') && is_in(&unwrapped()))
            || (data.contains(&b'%') && is_in_decoded(data))
            || (data.contains(&b'&') && is_in(without_xml_escapes(data).as_bytes()))
            || (has_space && is_in_decoded(&with_spaces()))
    }
}

/// Inside larger base64, a value has one of three forms, by its offset. Each is cut to what the value alone decides.
fn base64_forms(value: &[u8]) -> Vec<Vec<u8>> {
    let mut forms = Vec::new();
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], value].concat();
        let (start, end) = ((offset * 8).div_ceil(6), shifted.len() * 8 / 6);
        for alphabet in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            forms.push(alphabet.encode(&shifted).as_bytes()[start..end].to_vec());
        }
    }
    forms
}

/// As most programs write it in a JSON string, and as Go and PHP do.
fn escaped_forms(value: &[u8]) -> [Vec<u8>; 3] {
    let quoted = serde_json::Value::from(String::from_utf8_lossy(value)).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    let by_go = escaped.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
    [escaped.into(), by_go.into(), escaped.replace('/', "\\/").into()]
}

fn without_xml_escapes(data: &[u8]) -> String {
    // The ampersand comes last, so that nothing is decoded twice.
    const ESCAPES: [(&str, &str); 7] = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&#34;", "\""),
        ("&apos;", "'"),
        ("&#39;", "'"),
        ("&amp;", "&"),
    ];
    let mut text = String::from_utf8_lossy(data).into_owned();
    for (escape, character) in ESCAPES {
        text = text.replace(escape, character);
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::fixture::seeded;

    fn saved(file: &[u8]) -> Search {
        let mut search = Search::default();
        search.add_saved(file).unwrap();
        search
    }

    fn stored_forms(value: &str, before: &str, after: &str) -> Vec<String> {
        let whole = format!("{before}{value}{after}");
        let in_url = percent_encoding::utf8_percent_encode(value, percent_encoding::NON_ALPHANUMERIC).to_string();
        let in_json = serde_json::json!({"password": value}).to_string();
        let in_xml = value.replace('&', "&amp;").replace('<', "&lt;");
        vec![
            format!("{before}{in_url}{after}"),
            format!("{before}{}{after}", in_url.replace("%20", "+")),
            format!(r#"{{"auth":"{}"}}"#, STANDARD.encode(&whole)),
            URL_SAFE_NO_PAD.encode(&whole),
            in_json.replace('/', "\\/"),
            STANDARD.encode(&in_json),
            in_xml.replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&apos;"),
            in_xml.replace('"', "&#34;").replace('\'', "&#39;"),
            in_xml,
            in_json,
            whole,
        ]
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_value_is_found_in_each_form_and_another_is_not(
            value in "[!-~][ -~é]{6,20}[!-~]",
            before in "[a-z:]{0,5}",
            after in "[a-z@]{0,5}",
        ) {
            for form in stored_forms(&value, &before, &after) {
                prop_assert!(saved(value.as_bytes()).finds(form.as_bytes()), "{}", form);
                let json = serde_json::json!({"value": form}).to_string();
                prop_assert!(saved(value.as_bytes()).may_find_in_json(json.as_bytes()));
                let by_go = json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e");
                prop_assert!(saved(value.as_bytes()).may_find_in_json(by_go.as_bytes()), "{}", by_go);
                prop_assert!(!saved(b"another-value").finds(form.as_bytes()));
            }
        }
    }

    #[test]
    fn a_file_finds_the_same_however_it_was_saved() {
        let utf16: Vec<_> = "\u{feff}leaked-value\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert!(saved(b"leaked-value").finds(b"bGVha2Vk\nLXZhbHVl\n"));
        let files: [&[u8]; 9] = [
            b"export DB_PASSWORD='leaked-value'\n",
            b"password: leaked-value",
            b"\"leaked-value\"",
            b"leaked-value",
            b"leaked-value\n",
            b" leaked-value \r\n\r\n",
            b"\xef\xbb\xbfleaked-value",
            &utf16,
            b"bGVha2VkLXZhbHVl\n",
        ];
        for file in files {
            assert!(saved(file).finds(b"x://u:leaked-value@h") && !saved(file).finds(b"leaked-other"), "{file:?}");
        }
        for empty in [&b""[..], b"\n", b" \r\n", b"\xef\xbb\xbf\n"] {
            assert_eq!(Search::default().add_saved(empty), None);
        }
    }

    #[test]
    fn a_short_value_is_only_compared_whole() {
        let search = saved(b"hunter2\n");
        assert!(search.finds(b"hunter2") && search.finds(b"hunter2\n") && !search.finds(b"x:hunter2@h"));
    }
}
