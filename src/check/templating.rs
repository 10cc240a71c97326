//! Tells a syntax error that comes of an unrendered template from a mistake. A template's whole file is skipped, so a
//! mistake that passed for one would hide its findings.

use std::path::Path;

const EXTENSIONS: [&str; 9] = ["j2", "jinja", "jinja2", "tmpl", "tpl", "gotmpl", "template", "envsubst", "jsonnet"];

pub fn has_template_name(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension == *known)
}

pub fn is_helmfile(path: &Path) -> bool {
    ["helmfile.yaml", "helmfile.yml", "helmfile.yaml.gotmpl"].iter().any(|name| path.ends_with(name))
}

/// Whether templating explains a fault at this offset, on the line that starts at that one.
pub fn explains(text: &str, line_start: usize, at: usize) -> bool {
    let line = text[line_start..].lines().next().unwrap_or_default();
    if opens_action(line) {
        return true;
    }
    let value = line.split_once(": ").map_or(line, |(_, value)| value).trim_start_matches([' ', '-']);
    let action = if opens_action(value) {
        Some(value)
    } else {
        unquoted_braces_around(line, at - line_start).filter(|part| opens_action(part))
    };
    match action {
        // `{{ .password }}` is ESO's own, with its quotes forgotten.
        Some(action) if reads_a_field(action) && text.contains("ExternalSecret") => uses_helm(text),
        Some(_) => true,
        None => text.lines().any(opens_action) && uses_helm(text),
    }
}

fn reads_a_field(action: &str) -> bool {
    inside(action).split([' ', '(', '{', '-']).any(|word| word.starts_with('.'))
}

fn uses_helm(text: &str) -> bool {
    let mut actions = text.split("{{").skip(1).map(inside);
    actions.any(|action| [".Values", ".Release", ".Chart", "include \""].iter().any(|word| action.contains(word)))
}

/// What stands before the closing braces.
fn inside(action: &str) -> &str {
    action.split("}}").next().unwrap_or_default()
}

/// Whether an action begins here. `{{key: value}}` and `{{}}` are maps with a brace too many.
fn opens_action(part: &str) -> bool {
    let is_action = |rest: &str| {
        let after_key = rest.trim_start_matches(|c: char| c.is_alphanumeric() || "\"'./_-".contains(c));
        !after_key.starts_with(':') && !rest.starts_with('}')
    };
    let part = part.trim_start();
    part.starts_with("{%") || part.strip_prefix("{{").is_some_and(|rest| is_action(rest.trim_start()))
}

/// The line from the `{{` that is still open at this column.
fn unquoted_braces_around(line: &str, column: usize) -> Option<&str> {
    let (start, _) = line.match_indices("{{").take_while(|&(start, _)| start <= column).last()?;
    let is_quoted = ['"', '\''].into_iter().any(|quote| line[..start].matches(quote).count() % 2 == 1);
    (!is_quoted && !line.get(start..column)?.contains("}}")).then(|| &line[start..])
}
