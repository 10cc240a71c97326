//! The new values of a plain Secret, as the user gives them. They are never shown.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::Engine;

use crate::flags::value_file::{self, MAX_BYTES, STDIN};
use crate::model::credential::password::{Secrecy, passwords_in, secrecy_of};
use crate::model::text::shell_word;
use crate::report::terminal::{self, note};

#[derive(clap::Args)]
pub struct ValueFlags {
    /// For a plain Secret: a key's new value, byte for byte. FILE may be - for standard input; KEY defaults to its name
    #[arg(long, value_name = "[KEY=]FILE")]
    from_file: Vec<String>,
    /// For a plain Secret: the key whose new value is on standard input
    #[arg(long, value_name = "KEY")]
    from_stdin: Option<String>,
}

impl ValueFlags {
    pub fn are_given(&self) -> bool {
        !self.from_file.is_empty() || self.from_stdin.is_some()
    }

    /// The same flags for another command, with a space before each. Use it only once the files have been read.
    pub fn repeated(&self) -> String {
        let files = self.from_file.iter().map(|flag| format!(" --from-file {}", shell_word(flag)));
        files.chain(self.from_stdin.iter().map(|key| format!(" --from-stdin {}", shell_word(key)))).collect()
    }

    fn keys_and_paths(&self) -> impl Iterator<Item = (&str, &str)> {
        let files = self.from_file.iter().map(|flag| {
            let file_name = Path::new(flag).file_name().and_then(|name| name.to_str());
            flag.split_once('=').unwrap_or((file_name.unwrap_or_default(), flag))
        });
        files.chain(self.from_stdin.as_deref().map(|key| (key, STDIN)))
    }

    /// In base64, by key.
    pub fn read(&self) -> Result<BTreeMap<String, String>> {
        let from_stdin = self.keys_and_paths().filter(|&(_, path)| path == STDIN).count();
        ensure!(from_stdin <= 1, "only one key can come from standard input");
        let mut values = BTreeMap::new();
        // What was given as a key or a path may have been meant as the value, so neither is repeated until it proves good.
        for (n, (key, path)) in (1..).zip(self.keys_and_paths()) {
            ensure!(
                is_key(key),
                "value {n} has no key that a Secret can have; use --from-file KEY=FILE or --from-stdin KEY"
            );
            let bytes =
                value_file::read(Path::new(path)).with_context(|| format!("cannot read the file for value {n}"))?;
            ensure!(!bytes.is_empty(), "the new value of key {key} is empty");
            ensure!(bytes.len() <= MAX_BYTES, "the new value of key {key} is over 1 MiB");
            if bytes.strip_suffix(b"\n").is_some_and(|line| !line.contains(&b'\n')) {
                note(&format!("note: the new value of key {key} ends in a newline, which is kept; printf leaves none"));
            }
            terminal::hide(passwords_in(&bytes).into_iter().filter(|_| secrecy_of(key) != Secrecy::Public));
            let encoded = base64::engine::general_purpose::STANDARD.encode(bytes);
            ensure!(values.insert(key.to_owned(), encoded).is_none(), "key {key} is given twice");
        }
        Ok(values)
    }
}

fn is_key(text: &str) -> bool {
    !text.is_empty() && text != STDIN && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
