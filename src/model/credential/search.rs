//! Finding secret values inside other data. Nothing here can be printed.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem::{self, Finder};
use regex_automata::meta::Regex;

use super::decode::{as_base64, bare, text_in, unescaped};
use super::password::{is_separator, passwords_in};

/// A shorter value would turn up by chance.
pub const MIN_DISTINCTIVE_BYTES: usize = 8;
/// So would a word of up to this length, such as `password` or `postgres`.
const MAX_WORD_BYTES: usize = 10;
/// As for a URL in JSON in base64.
const MAX_NESTED_ENCODINGS: usize = 3;

/// The name of a field, or a URL's scheme.
static NAMES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)(^|[^:0-9A-Za-z_])[0-9A-Za-z_.-]+["']?[ \t]*[:=]|[a-z]+://"#).expect("it is valid")
});

/// Some values, each known by a number.
#[derive(Clone, Default)]
pub struct Search {
    spellings: Vec<Spelling>,
    /// New values that have an old one inside them, and so must not count as it.
    successors: Vec<Vec<u8>>,
}

#[derive(Clone)]
struct Spelling {
    number: usize,
    bytes: Vec<u8>,
    bare: Finder<'static>,
}

/// Why a file cannot stand for one value.
#[derive(Debug, PartialEq)]
pub enum Unusable {
    Empty,
    SeveralPasswords(usize),
}

/// Whether other data may have it by chance. It is then found only where it stands alone, and not as a name.
pub fn is_common(value: &[u8]) -> bool {
    let is_word = value.len() <= MAX_WORD_BYTES && value.iter().all(u8::is_ascii_lowercase);
    is_word || bare(value).len() < MIN_DISTINCTIVE_BYTES
}

impl Search {
    /// For a file as a user saved it.
    pub fn add_saved(&mut self, number: usize, file: &[u8]) -> Result<(), Unusable> {
        let (text, _, is_binary) = encoding_rs::UTF_8.decode(file);
        let value = if is_binary { file } else { text.trim().as_bytes() };
        // It may have been copied from a Secret's `data`.
        let decoded = STANDARD.decode(value).ok();
        let decoded = decoded.filter(|bytes| !is_common(bytes) || bytes.trim_ascii().iter().all(u8::is_ascii_graphic));
        for saved in [Some(value), decoded.as_deref()].into_iter().flatten() {
            match passwords_in(saved)[..] {
                _ if bare(value).is_empty() => return Err(Unusable::Empty),
                [password] => self.add(number, password),
                ref several => return Err(Unusable::SeveralPasswords(several.len())),
            }
        }
        Ok(())
    }

    /// The value may itself be escaped, as the password in a URL is.
    pub fn add(&mut self, number: usize, value: &[u8]) {
        let unquoted = match value.trim_ascii() {
            [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
            whole => whole,
        };
        for bytes in [unquoted.to_vec()].into_iter().chain(unescaped(&text_in(unquoted))) {
            let needle = if bare(&bytes).is_empty() { bytes.clone() } else { bare(&bytes) };
            if !needle.is_empty() {
                self.spellings.push(Spelling { number, bytes, bare: Finder::new(&needle).into_owned() });
            }
        }
    }

    pub fn keep_only(&mut self, numbers: &BTreeSet<usize>) {
        self.spellings.retain(|spelling| numbers.contains(&spelling.number));
    }

    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    pub fn numbers(&self) -> BTreeSet<usize> {
        self.spellings.iter().map(|spelling| spelling.number).collect()
    }

    /// Only for hiding them.
    pub fn spellings(&self) -> impl Iterator<Item = &[u8]> {
        self.spellings.iter().map(|spelling| &spelling.bytes[..])
    }

    pub fn finds(&self, data: &[u8]) -> bool {
        !self.find(data).is_empty()
    }

    /// The numbers of the values that the data has.
    pub fn find(&self, data: &[u8]) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        if let Some(shortest) = self.spellings.iter().map(|spelling| spelling.bare.needle().len()).min() {
            self.find_within(data, shortest, MAX_NESTED_ENCODINGS, &mut found);
        }
        found
    }

    fn find_within(&self, data: &[u8], shortest: usize, encodings: usize, found: &mut BTreeSet<usize>) {
        if data.len() < shortest {
            return;
        }
        let mut data = data.to_vec();
        for successor in &self.successors {
            Vec::from_iter(memmem::find_iter(&data, successor)).into_iter().for_each(|at| {
                data[at..at + successor.len()].fill(b'|');
            });
        }
        let bare = bare(&data);
        let is_there = |spelling: &&Spelling| {
            spelling.bytes == data
                || (spelling.bare.find(&bare).is_some()
                    && (!is_common(&spelling.bytes) || stands_alone(&spelling.bytes, &data)))
        };
        found.extend(self.spellings.iter().filter(is_there).map(|spelling| spelling.number));
        if encodings > 0 {
            let text = text_in(&data);
            for decoded in unescaped(&text).into_iter().chain(as_base64(&text, shortest)) {
                self.find_within(&decoded, shortest, encodings - 1, found);
            }
        }
    }

    /// Whether the data is one of the values, and nothing more.
    pub fn is_exactly(&self, data: &[u8]) -> bool {
        self.spellings().any(|value| value == data.trim_ascii())
    }

    /// Whether one of the values is a larger text, of which this is a field or a line.
    pub fn has_as_part(&self, part: &[u8]) -> bool {
        let part = part.trim_ascii();
        let is_field_of = |whole: &[u8]| {
            memmem::find_iter(whole, part).any(|at| {
                let (before, after) = (bare(&whole[..at]), &whole[at + part.len()..]);
                let begins_line = at == 0 || whole[at - 1] == b'\n';
                if is_common(part) {
                    let is_assigned = matches!(before.last(), Some(b':' | b'=' | b'>'));
                    return (is_assigned && !after.first().is_some_and(u8::is_ascii_alphanumeric))
                        || (begins_line && after.first().is_none_or(u8::is_ascii_whitespace));
                }
                let begins_field = whole[..at].last().is_none_or(is_separator) || before.ends_with(b"-p");
                begins_field && after.first().is_none_or(is_separator)
            })
        };
        !part.is_empty() && self.spellings().any(|whole| whole.len() > part.len() && is_field_of(whole))
    }

    /// Takes note of the new value of a key that was exactly an old one, if it only adds to that, as `secret-2` does
    /// to `secret`. Around a value that is still in use there would be a URL or a file. Says whether that is news.
    pub fn note_successor(&mut self, new: &[u8]) -> bool {
        let new = new.trim_ascii();
        let adds_to = |old: &[u8]| {
            memmem::find(new, old).is_some_and(|at| {
                let added = [&new[..at], &new[at + old.len()..]].concat();
                !added.is_empty() && added.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.!#$*".contains(byte))
            })
        };
        let is_news = self.spellings().any(adds_to) && !self.is_exactly(new) && self.finds(new);
        self.successors.extend(is_news.then(|| new.to_vec()));
        is_news
    }

    pub fn has_successors(&self) -> bool {
        !self.successors.is_empty()
    }
}

/// Whether the data has a common value as a word of its own. Where it is a name, the data is not using it.
fn stands_alone(value: &[u8], data: &[u8]) -> bool {
    let is_word = value.iter().all(u8::is_ascii_lowercase);
    let names = Vec::from_iter(NAMES.find_iter(data).map(|name| name.range()).filter(|_| is_word));
    let goes_on = |mut beyond: Vec<&u8>| {
        beyond.drain(..usize::from(matches!(beyond.first(), Some(b'-' | b'_' | b'.'))));
        beyond.first().is_some_and(|byte| byte.is_ascii_alphanumeric())
    };
    let is_alone = |at: usize| {
        let (before, after) = (&data[..at], &data[at + value.len()..]);
        // MySQL's clients take a password straight after `-p`.
        let begins = before.ends_with(b"-p") || !goes_on(before.iter().rev().take(2).collect());
        begins && !goes_on(after.iter().take(2).collect()) && !names.iter().any(|name: &Range<_>| name.contains(&at))
    };
    // One with signs in it may be escaped, and is no word of any language.
    !value.iter().all(u8::is_ascii_alphanumeric) || memmem::find_iter(data, value).any(is_alone)
}

#[cfg(test)]
mod tests;
