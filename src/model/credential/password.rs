//! Which part of a value is the credential. A URL, a connection string or a line of a file stands for its password.

use std::sync::LazyLock;

use regex_automata::meta::Regex;

use super::search::MIN_DISTINCTIVE_BYTES;

const PASSWORD_NAME: &str = "(?i-u:password|passwd|pwd|pass|secret|token|key)";

/// The first group of each pattern is the password.
static PLACES: LazyLock<Regex> = LazyLock::new(|| {
    let assigned = format!(r#"{PASSWORD_NAME}["']?[ \t]*[:=][ \t]*"#);
    let patterns = [
        r#"://[^:/@\s]*:([^\s"/?]+|[^\s"]+?)@"#.to_owned(),
        r"PRIVATE KEY-----([^-]+)-----END".to_owned(),
        format!(r#"{assigned}"([^"]{{{MIN_DISTINCTIVE_BYTES},}})""#),
        format!(r#"{assigned}'([^']{{{MIN_DISTINCTIVE_BYTES},}})'"#),
        format!(r#"{assigned}([^\s;&,"'}}]{{{MIN_DISTINCTIVE_BYTES},}})"#),
    ];
    Regex::new_many(&patterns).expect("they are valid")
});

/// Each password once, or the whole value if it has no such part.
pub fn passwords_in(value: &[u8]) -> Vec<&[u8]> {
    let groups = PLACES.captures_iter(value).filter_map(|captures| captures.get_group(1));
    let mut passwords = Vec::from_iter(groups.map(|group| &value[group.range()]));
    passwords.sort();
    passwords.dedup();
    if passwords.is_empty() { vec![value] } else { passwords }
}

/// What a key's name says of its value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Secrecy {
    /// Such as a user's name. It may change with the password, and is not what gets revoked.
    Public,
    Unknown,
    Secret,
}

pub fn secrecy_of(key: &str) -> Secrecy {
    static NAMES: LazyLock<Regex> = LazyLock::new(|| {
        let public = r"(?i-u:user|username|host|hostname|(\b|_)port|database|dbname|\.crt)$";
        Regex::new_many(&[public, &format!("{PASSWORD_NAME}$")]).expect("they are valid")
    });
    NAMES.find(key).map_or(Secrecy::Unknown, |found| [Secrecy::Public, Secrecy::Secret][found.pattern().as_usize()])
}
