//! Which part of a value is the credential. A URL, a connection string or a line of a file stands for its password.

use std::sync::LazyLock;

use regex_automata::meta::Regex;

use super::search::MIN_DISTINCTIVE_BYTES;

const PASSWORD_NAME: &str = "(?i-u:password|passwd|pwd|pw|pass|secret|token|key)";

/// The first group of each pattern is the password.
static PLACES: LazyLock<Regex> = LazyLock::new(|| {
    let assigned = format!(r#"{PASSWORD_NAME}["']?[ \t]*[:=][ \t]*"#);
    let patterns = [
        // A token in the place of the user, as Git takes it.
        r"://([^:/@\s]{16,}?)(?::|:x-oauth-basic)?@".to_owned(),
        r#"://[^:/@\s]*:([^\s"/?]+|[^\s"]+?)@"#.to_owned(),
        r"PRIVATE KEY-----([^-]+)-----END".to_owned(),
        format!(r#"{assigned}"([^"]{{{MIN_DISTINCTIVE_BYTES},}})""#),
        format!(r#"{assigned}'([^']{{{MIN_DISTINCTIVE_BYTES},}})'"#),
        format!(r#"{assigned}([^\s;&,"'}}]{{{MIN_DISTINCTIVE_BYTES},}})"#),
    ];
    Regex::new_many(&patterns).expect("they are valid")
});

/// For a value that has none of those. If one of these cuts a password short, a search only finds more.
static LESS_CERTAIN_PLACES: LazyLock<Regex> = LazyLock::new(|| {
    let rest = MIN_DISTINCTIVE_BYTES - 1;
    let patterns = [
        // As in `DB_PASSWORD=correct horse`, where only the end of the line ends the password.
        format!(
            r"(?m)^(?:export )?[0-9A-Za-z_.-]*{PASSWORD_NAME}[ \t]*[:=][ \t]*([^\r\n]{{{MIN_DISTINCTIVE_BYTES},}})"
        ),
        // As in `user:password@tcp(db)/shop`.
        format!(r"^[0-9A-Za-z_.-]+[:/]([^/\s]\S{{{rest},}})@[0-9A-Za-z_.-]+(?:[(:/]\S*)?\s*$"),
        format!(r"(?:^|\s)(?i-u:bearer|token) +(\S{{{MIN_DISTINCTIVE_BYTES},}})\s*$"),
    ];
    Regex::new_many(&patterns).expect("they are valid")
});

/// Each password once, or the whole value if it has no such part.
pub fn passwords_in(value: &[u8]) -> Vec<&[u8]> {
    let found_by = |places: &Regex| {
        let groups = places.captures_iter(value).filter_map(|captures| captures.get_group(1));
        Vec::from_iter(groups.map(|group| &value[group.range()]))
    };
    let mut passwords = found_by(&PLACES);
    if passwords.is_empty() {
        passwords = found_by(&LESS_CERTAIN_PLACES);
    }
    passwords.sort();
    passwords.dedup();
    if passwords.is_empty() { vec![value] } else { passwords }
}

/// Whether a byte may stand between the fields of a text.
pub fn is_separator(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || br#":=@/;,&?"'<>()"#.contains(byte)
}

/// If so, they are two versions of a text, and neither is only a password. Two random values have no field in common.
pub fn share_a_field(old: &[u8], new: &[u8]) -> bool {
    let mut fields = old.split(is_separator).filter(|field| field.len() >= 3);
    fields.any(|field| new.split(is_separator).any(|other| other == field))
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
