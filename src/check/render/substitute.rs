//! Flux's `postBuild` variables. What cannot be told is left as it is written, and `check` then does not rely on it.

use super::job::Substitutions;

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute: disabled";

/// `text` is Kustomize's output, which has one layout.
pub fn in_documents(text: &str, variables: &Substitutions) -> String {
    let documents = text.split_inclusive("\n---\n");
    documents
        .map(|document| if document.contains(OPT_OUT) { document.to_owned() } else { in_text(document, variables) })
        .collect()
}

fn in_text(text: &str, variables: &Substitutions) -> String {
    let mut pieces = text.split("${");
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_escaped = result.ends_with('$');
        let known = piece.split_once('}').and_then(|(expression, rest)| Some((value_of(expression, variables)?, rest)));
        match known {
            Some((value, rest)) if !is_escaped => result.extend([value, rest]),
            _ => result.extend(["${", piece]),
        }
    }
    result
}

/// `expression` is `NAME`, or that with a default, as in `NAME:=default`.
fn value_of<'a>(expression: &'a str, variables: &'a Substitutions) -> Option<&'a str> {
    let name_ends = expression.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(expression.len());
    let (name, operator) = expression.split_at(name_ends);
    let value = variables.values.get(name).map(String::as_str);
    if operator.is_empty() {
        return value;
    }
    let default = [":=", ":-", "="].iter().find_map(|sign| operator.strip_prefix(sign))?;
    match value {
        Some("") => Some(default),
        Some(value) => Some(value),
        None => variables.are_complete.then_some(default),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_known_is_substituted() {
        let text =
            "${A}-${A:=x} ${B} ${B:=y} $${A} ${A/a/b} ${A\n---\nkustomize.toolkit.fluxcd.io/substitute: disabled\n${A}";
        let mut variables = Substitutions { values: [("A".to_owned(), "a".to_owned())].into(), are_complete: false };
        assert_eq!(in_documents(text, &variables), text.replace("${A}-${A:=x}", "a-a"));
        variables.are_complete = true;
        assert_eq!(in_documents(text, &variables), text.replace("${A}-${A:=x}", "a-a").replace("${B:=y}", "y"));
    }
}
