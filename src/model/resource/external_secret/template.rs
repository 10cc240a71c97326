//! Reads one of ESO's templates: which values it uses, and which of its calls give another result each time. The
//! syntax is Go's `text/template`.

use crate::model::resource::pod_spec::KeysRead;
use jiff::SignedDuration;

/// Those of ESO's functions that draw a random number, a key or a salt, or that read the clock.
const UNREPEATABLE: [&str; 26] = [
    "ago",
    "bcrypt",
    "encryptAES",
    "fullPemToPkcs12",
    "fullPemToPkcs12Pass",
    "genCA",
    "genCAWithKey",
    "genPrivateKey",
    "genSelfSignedCert",
    "genSelfSignedCertWithKey",
    "genSignedCert",
    "genSignedCertWithKey",
    "htpasswd",
    "now",
    "pemToPkcs12",
    "pemToPkcs12Pass",
    "pemTruststoreToPKCS12",
    "pemTruststoreToPKCS12Pass",
    "randAlpha",
    "randAlphaNum",
    "randAscii",
    "randBytes",
    "randInt",
    "randNumeric",
    "shuffle",
    "uuidv4",
];
/// These format the present time when they are given a string, and all that ESO fetches is strings.
const DATE_FORMATTERS: [&str; 5] = ["date", "dateInZone", "date_in_zone", "htmlDate", "htmlDateInZone"];
/// The methods of Go's `time.Time` whose result stays the same all day.
const PARTS_OF_A_DATE: [&str; 5] = ["Year", "Month", "Day", "YearDay", "Weekday"];
/// Those whose result does not.
const PARTS_OF_A_TIME: [&str; 9] =
    ["Hour", "Minute", "Second", "Nanosecond", "Unix", "UnixMilli", "UnixMicro", "UnixNano", "String"];
const DATE_PARSERS: [&str; 5] = ["toDate", "mustToDate", "atoi", "int", "int64"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnrepeatableCall {
    pub function: &'static str,
    /// How long its result stays the same: a day for today's date, and otherwise not at all.
    pub lasts: SignedDuration,
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    /// A bare name, which is a function or a keyword.
    Name(&'a str),
    /// The last field or method in a word such as `.password` or `now.UTC.Format`.
    Field(&'a str),
    Variable(&'a str),
    Quoted(&'a str),
}

/// The keywords, and the functions that leave a value as it is or in a form that the search by value knows.
const SHOWS_VALUES: [&str; 11] =
    ["if", "else", "end", "range", "with", "index", "print", "printf", "toString", "urlquery", "b64enc"];

/// The fetched keys that a template may use.
pub fn reads(template: &str) -> KeysRead {
    let mut names = Vec::new();
    for action in actions(template) {
        let has_index = action.contains(&Token::Name("index"));
        for token in action {
            match token {
                Token::Field("") | Token::Variable("$") if !has_index => return KeysRead::All,
                Token::Field(name) => names.push(name),
                Token::Quoted(name) if has_index => names.push(name),
                Token::Name(_) | Token::Variable(_) | Token::Quoted(_) => {}
            }
        }
    }
    KeysRead::named(names.into_iter().filter(|name| !name.is_empty()))
}

pub fn hides_values(template: &str) -> bool {
    actions(template).iter().flatten().any(|token| matches!(token, Token::Name(name) if !SHOWS_VALUES.contains(name)))
}

/// The first of the calls whose result lasts least.
pub fn unrepeatable_call(template: &str) -> Option<UnrepeatableCall> {
    let actions = actions(template);
    let keeps_parsed_date = actions.iter().any(|action| keeps_result(action) && calls_date_parser(action));
    let mut calls = Vec::new();
    for action in &actions {
        let parses_date = keeps_parsed_date || calls_date_parser(action);
        let is_daily = formats_only_a_day(action) || is_used_only_as_a_day(action, &actions);
        let date_lasts = if is_daily { SignedDuration::from_hours(24) } else { SignedDuration::ZERO };
        for token in action {
            let is_called = |function: &&str| *token == Token::Name(function);
            let call = match UNREPEATABLE.into_iter().chain(DATE_FORMATTERS).find(is_called) {
                None => continue,
                Some("htpasswd") if action.contains(&Token::Quoted("sha")) => continue,
                Some(function) if DATE_FORMATTERS.contains(&function) && parses_date => continue,
                Some(function) if DATE_FORMATTERS.contains(&function) || function == "now" => {
                    UnrepeatableCall { function, lasts: date_lasts }
                }
                Some(function) => UnrepeatableCall { function, lasts: SignedDuration::ZERO },
            };
            calls.push(call);
        }
    }
    calls.into_iter().min_by_key(|call| call.lasts)
}

fn calls_date_parser(action: &[Token]) -> bool {
    DATE_PARSERS.iter().any(|parser| action.contains(&Token::Name(parser)))
}

/// Whether later actions can use its result, through a variable or as the dot.
fn keeps_result(action: &[Token]) -> bool {
    matches!(action.first(), Some(Token::Variable(_) | Token::Name("with")))
}

/// Whether the action is like `$t := now`, and every use of the variable formats only a day.
fn is_used_only_as_a_day(action: &[Token], actions: &[Vec<Token>]) -> bool {
    let [variable @ Token::Variable(_), Token::Name("now"), ..] = action else { return false };
    let uses: Vec<_> = actions.iter().filter(|other| *other != action && other.contains(variable)).collect();
    !uses.is_empty() && uses.iter().all(|other| formats_only_a_day(other))
}

/// Whether the action formats a date, and never with a time of day.
fn formats_only_a_day(action: &[Token]) -> bool {
    let mut formats = false;
    for (n, token) in action.iter().enumerate() {
        let is_only_a_day = match *token {
            Token::Name("htmlDate" | "htmlDateInZone") => true,
            Token::Name(name) if DATE_FORMATTERS.contains(&name) => is_layout_of_a_day(action.get(n + 1)),
            Token::Field("Format") => is_layout_of_a_day(action.get(n + 1)),
            Token::Field(method) if PARTS_OF_A_DATE.contains(&method) => true,
            Token::Field(method) if PARTS_OF_A_TIME.contains(&method) => false,
            Token::Name("unixEpoch") => false,
            _ => continue,
        };
        if !is_only_a_day {
            return false;
        }
        formats = true;
    }
    formats
}

/// Go's layouts write the time of day as 3:04:05PM or 15:04:05.
fn is_layout_of_a_day(token: Option<&Token>) -> bool {
    matches!(token, Some(Token::Quoted(layout)) if !layout.contains(['3', '4', '5', 'P', 'p']))
}

/// The tokens between each `{{` and its `}}`. An action that is never closed is left out, as ESO refuses the template.
fn actions(template: &str) -> Vec<Vec<Token<'_>>> {
    let mut actions = Vec::new();
    let mut rest = template;
    while let Some((_, inside)) = rest.split_once("{{")
        && let Some((tokens, after)) = read_action(inside)
    {
        actions.push(tokens);
        rest = after;
    }
    actions
}

/// Gives the tokens, and the text after the action.
fn read_action(mut rest: &str) -> Option<(Vec<Token<'_>>, &str)> {
    let is_in_word = |c: char| c.is_alphanumeric() || "_.$".contains(c);
    let mut tokens = Vec::new();
    loop {
        let first = rest.chars().next()?;
        if let Some(after) = rest.strip_prefix("}}") {
            return Some((tokens, after));
        } else if let Some(comment) = rest.strip_prefix("/*") {
            (_, rest) = comment.split_once("*/")?;
        } else if "\"'`".contains(first) {
            let (quoted, after) = read_quoted(&rest[1..], first)?;
            tokens.push(Token::Quoted(quoted));
            rest = after;
        } else if is_in_word(first) {
            let (word, after) = rest.split_at(rest.find(|c| !is_in_word(c))?);
            if first.is_alphabetic() {
                // `now.Unix` calls `now`.
                tokens.push(Token::Name(word.split('.').next()?));
            } else if first == '$' {
                tokens.push(Token::Variable(word.split('.').next()?));
            }
            tokens.extend(word.rsplit_once('.').map(|(_, field)| Token::Field(field)));
            rest = after;
        } else {
            rest = &rest[first.len_utf8()..];
        }
    }
}

/// Gives the text up to the closing quote, and the text after it.
fn read_quoted(text: &str, quote: char) -> Option<(&str, &str)> {
    let mut characters = text.char_indices();
    loop {
        let (at, c) = characters.next()?;
        if c == quote {
            return Some((&text[..at], &text[at + 1..]));
        }
        if c == '\\' && quote != '`' {
            characters.next();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::fixture::seeded;

    fn found(template: &str) -> &'static str {
        unrepeatable_call(template).map_or("", |call| call.function)
    }

    #[test]
    fn a_call_is_found_wherever_go_allows_one() {
        let forms = [
            "{{ F .a }}",
            "{{F}}",
            "{{- .a|F -}}",
            "x: {{ .a }} {{ printf \"%s}}\" (F .a) }}",
            "{{ $x := F }}",
            "{{ F.Cert }}",
            "{{ if .a }}{{ .a\n| F }}{{ end }}",
            "it's {{/* \" */}}{{ F }}",
            "{{ `\\` | F }}",
            "{{ \"\\\"\" | F }}",
            "{{ '\"' | F }}",
        ];
        for function in UNREPEATABLE {
            for form in forms {
                assert_eq!(found(&form.replace('F', function)), function, "{form}");
            }
        }
    }

    #[test]
    fn a_word_that_is_no_call_is_not_found() {
        let forms = [
            "F",
            "use F {{ .a }} F",
            "{{ .F }}",
            "{{ $F := .a }}{{ $F }}",
            "{{ $.F }}",
            "{{ (fromJson .a).F }}",
            "{{ .a.F }}",
            "{{ index . \"F\" }}",
            "{{ `F` }}",
            "{{ \"{{ F }}\" }}",
            "{{/* F */}}",
            "{{- /* }} {{ F */ -}}",
            "{{ F_x }}",
            "{{ éF }}",
            "{{ \"\\\" F\" }}",
            "{{ F",
        ];
        for function in UNREPEATABLE.into_iter().chain(DATE_FORMATTERS) {
            for form in forms {
                assert_eq!(found(&form.replace('F', function)), "", "{form} with {function}");
            }
        }
    }

    #[test]
    fn some_functions_are_repeatable_with_the_right_arguments() {
        let table = [
            (r#"{{ .a | sha256sum | b64enc }} {{ pkcs12cert .a }} {{ derivePassword 1 "long" .a .b .c }}"#, None),
            (r#"{{ htpasswd .user .password "sha" }}"#, None),
            (r#"{{ htpasswd .user .password "bcrypt" }}"#, Some(0)),
            (r#"{{ toDate "2006-01-02" .expiry | date "15:04" }}"#, None),
            (r#"{{ .expiry | date "15:04" }}"#, Some(0)),
            (r#"{{ now | date "2006-01-02T15:04:05Z" }}"#, Some(0)),
            (r#"{{ now | date "2006-01-02" }}"#, Some(24)),
            (r#"{{ htmlDate now }}"#, Some(24)),
            (r#"{{ now.Year }} {{ now.UTC.Format "2006-01-02" }}"#, Some(24)),
            (r#"{{ now.Format "15:04" }}"#, Some(0)),
            (r#"{{ print now.Day now.Unix }}"#, Some(0)),
            (r#"{{ print now.Year now.UnixNano }}"#, Some(0)),
            (r#"{{ .port | int }} {{ .expiry | date "15:04" }}"#, Some(0)),
            (r#"{{ $t := toDate "2006" .expiry }}{{ date "15:04" $t }}"#, None),
            (r#"{{ $t := now }}{{ $t | date "2006-01-02" }} {{ $t.Year }}"#, Some(24)),
            (r#"{{ $t := now }}{{ $t.Year }} {{ $t }}"#, Some(0)),
            (r#"{{ now | date "2006-01-02" }} {{ bcrypt .a }}"#, Some(0)),
        ];
        for (template, hours) in table {
            assert_eq!(unrepeatable_call(template).map(|call| call.lasts.as_hours()), hours, "{template}");
        }
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn what_follows_a_call_never_hides_it(rest in r#"(\{\{|\}\}|/\*|\*/|["'`\\é .$a]|now){0,24}"#) {
            prop_assert_eq!(found(&format!("{{{{ bcrypt .a }}}}{rest}")), "bcrypt");
        }
    }
}
