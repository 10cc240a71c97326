//! Any edit of an ExternalSecret makes it sync, and a generator then replaces the value, which can lock a team out of
//! its data. So all advice that edits such an ExternalSecret passes through here, and says so.

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::external_secret::ExternalSecret;

pub(super) fn warn(finding: &mut Finding, case: &Case) {
    // Advice that ends in a command is no edit, or has had its warning from `advice::to_sync`.
    if finding.fix.command().is_some() || matches!(finding.fix, Fix::Regenerates { .. }) {
        return;
    }
    let edits_any_writer = matches!(finding.fix, Fix::EditWriter(_) | Fix::AvoidImmutable | Fix::EvadeCache);
    for secret in case.secrets {
        let is_about_it = finding.secret.as_ref() == Some(&secret.name);
        let is_edited = |writer: &ExternalSecret| writer.id == finding.subject || (edits_any_writer && is_about_it);
        if let Some(writer) = secret.writers.iter().find(|writer| is_edited(writer) && writer.regenerates_on_edit()) {
            let on_secret = || {
                Fix::plain(format!(
                    "annotate Secret {} itself with {}: \"true\"",
                    secret.name,
                    case.key(Annotation::Match)
                ))
            };
            let instead = (finding.code == Code::MissingMatch).then(on_secret).map(Box::new);
            finding.fix = Fix::Regenerates { writer: writer.id.clone(), edit: Box::new(finding.fix.clone()), instead };
            return;
        }
    }
}

/// For advice that edits this ExternalSecret, or makes it sync.
pub fn with_warning(edit: Fix, writer: &ExternalSecret) -> Fix {
    if writer.regenerates_on_edit() {
        Fix::Regenerates { writer: writer.id.clone(), edit: Box::new(edit), instead: None }
    } else {
        edit
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::model::fixture::{Fixture, World, deployment, external_secret, namespace};

    fn fixes(annotations: &str, spec: Value, app: &Fixture) -> Vec<String> {
        let generator =
            json!({"spec": {"dataFrom": [{"sourceRef": {"generatorRef": {"kind": "Password", "name": "p"}}}]}});
        let writer = external_secret("db", annotations).with(generator).with(json!({"spec": spec}));
        let findings = World::new([namespace("inject=off"), writer, app.clone()]).findings();
        findings.iter().map(|finding| finding.warning()).collect()
    }

    #[test]
    fn all_advice_that_edits_an_external_secret_with_a_generator_warns_first() {
        let app = deployment("search", "", &["db"]);
        let table = [
            ("", json!({}), "missing-match"),
            ("", json!({}), "restarts-often"),
            ("match=True", json!({}), "bad-value"),
            ("match search", json!({}), "misplaced"),
            ("match secretwire.dev/accept=restarts-often", json!({}), "bad-accept"),
            ("match", json!({"target": {"immutable": true}}), "immutable-secret"),
            ("", json!({"refreshPolicy": "OnChange", "target": {"template": {}}}), "missing-match"),
        ];
        for (annotations, spec, code) in table {
            let all = fixes(annotations, spec, &app);
            let warning =
                all.iter().find(|warning| warning.contains(code)).unwrap_or_else(|| panic!("{code}: {all:?}"));
            assert!(
                warning.contains("any edit of ExternalSecret db makes its generator replace the value"),
                "{warning}"
            );
        }
    }

    #[test]
    fn one_that_never_syncs_again_needs_no_warning() {
        for spec in [json!({"refreshPolicy": "CreatedOnce"}), json!({"refreshInterval": "0"})] {
            let all = fixes("", spec, &deployment("search", "", &["db"]));
            assert!(all.len() == 1 && !all[0].contains("generator"), "{all:?}");
        }
    }
}
