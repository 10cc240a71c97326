mod advice;
mod unstable;

use serde_json::json;

use super::code::Code;
use crate::model::answers::audit::AuditResult;
use crate::model::fixture::{Fixture, World, annotations, deployment, external_secret, policy, secret};
use crate::model::policy::{Inject, Policy};

fn codes(inject: Inject, objects: impl IntoIterator<Item = Fixture>) -> String {
    let findings = World::under(Policy { inject, ..policy() }, objects).findings();
    findings.iter().map(|finding| finding.code.name()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_workloads_findings_with_injection_off_and_on() {
    let table = [
        ("", "", "missing-search", ""),
        ("search", "", "", ""),
        ("search", "search", "", ""),
        ("auto", "search", "", ""),
        ("auto search=True", "", "", ""),
        ("opt-out reload=(", "", "", ""),
        ("search=false", "auto", "", ""),
        ("search=false reload=(", "", "bad-pattern", "bad-pattern"),
        ("search=True", "", "bad-value", "bad-value"),
        ("search=", "", "bad-value", "bad-value"),
        ("", "search=1", "bad-value", "bad-value"),
        ("auto=yes", "", "bad-value", "bad-value"),
        ("", "cm-reload=settings", "cannot-wire", "cannot-wire"),
        ("cm-auto=false", "", "cannot-wire", "cannot-wire"),
        ("search wired", "cm-auto", "cannot-wire", "cannot-wire"),
        ("search", "cm-reload=(", "shadowed", "shadowed"),
        ("search cm-reload=a,b[", "", "bad-pattern", "bad-pattern"),
        ("search reload=api,shop/db", "", "never-matches", "never-matches"),
        ("search cm-reload=shop/settings", "", "never-matches", "never-matches"),
        ("search exclude=api-.*", "", "never-matches", "never-matches"),
        ("search", "auto", "shadowed", "shadowed"),
        ("match", "", "missing-search misplaced", "misplaced"),
        ("search", "exclude=x", "misplaced", "misplaced"),
    ];
    for (metadata, template, off, on) in table {
        let objects = [external_secret("db", "match"), deployment(metadata, template, &["db"])];
        assert_eq!(
            (&*codes(Inject::Off, objects.clone()), &*codes(Inject::On, objects)),
            (off, on),
            "{metadata} | {template}"
        );
    }
}

#[test]
fn match_is_missing_only_where_a_consumer_depends_on_it() {
    for (metadata, expected) in
        [("search", "missing-match"), ("", "missing-search missing-match"), ("auto", ""), ("opt-out", "")]
    {
        let objects = [external_secret("db", ""), secret("db", "eso"), deployment(metadata, "", &["db"])];
        assert_eq!(codes(Inject::Off, objects.clone()), expected, "{metadata}");
        assert_eq!(codes(Inject::On, objects), "");
    }
    assert_eq!(codes(Inject::Off, [external_secret("db", "")]), "");
}

#[test]
fn a_workload_that_reloader_restarts_is_judged_although_one_annotation_says_no() {
    let paused = |metadata| deployment(metadata, "", &["db"]).with(json!({"spec": {"paused": true}}));
    assert_eq!(codes(Inject::Off, [secret("db", "eso match"), paused("search auto=false")]), "will-not-roll");
    assert_eq!(codes(Inject::Off, [secret("db", "eso match=false"), paused("auto")]), "will-not-roll");
    assert_eq!(
        codes(Inject::Off, [secret("db", "eso"), deployment("search auto=false", "", &["db"])]),
        "missing-match"
    );
}

#[test]
fn one_line_mends_every_secret_that_cannot_be_wired() {
    let world = |metadata, template| {
        World::new([
            external_secret("api", ""),
            external_secret("db", ""),
            deployment(metadata, template, &["api", "db"]),
        ])
    };
    for (metadata, template, map) in [("", "cm-auto", "the pod template"), ("cm-auto=false", "", "the pod template")] {
        let fixes: Vec<_> =
            world(metadata, template).findings().iter().map(|finding| finding.fix.to_string()).collect();
        assert_eq!(fixes, vec![format!("add secret.reloader.stakater.com/reload: \"api,db\" to {map}"); 2]);
    }
    assert_eq!(world("", "cm-auto reload=api,db").findings(), []);
    assert_eq!(world("cm-auto=false", "reload=api,db").findings(), []);
}

#[test]
fn a_template_drops_the_external_secrets_own_annotations() {
    let templated = |template| external_secret("db", "match").with(json!({"spec": {"target": {"template": template}}}));
    let app = deployment("search", "", &["db"]);
    let findings =
        World::under(Policy { inject: Inject::Off, ..policy() }, [templated(json!({"type": "Opaque"})), app.clone()])
            .findings();
    assert_eq!(findings.iter().map(|finding| finding.code.name()).collect::<Vec<_>>(), ["missing-match", "misplaced"]);
    assert!(findings.iter().all(|finding| finding.warning().contains("spec.target.template.metadata.annotations")));

    assert_eq!(codes(Inject::On, [templated(json!({"type": "Opaque"})), app.clone()]), "");
    assert_eq!(
        codes(Inject::Off, [templated(json!({"metadata": {"annotations": annotations("match")}})), app.clone()]),
        ""
    );
    assert_eq!(codes(Inject::Off, [templated(json!({"templateFrom": [{"target": "Annotations"}]})), app]), "");
}

#[test]
fn a_fault_that_eso_copies_is_reported_once_where_it_can_be_fixed() {
    for (short, code) in [("match=True", "bad-value"), ("search", "misplaced")] {
        assert_eq!(codes(Inject::On, [secret("db", short)]), code);
        assert_eq!(codes(Inject::On, [secret("db", short), external_secret("db", short)]), code);
    }
}

#[test]
fn an_annotation_written_as_a_label_is_misplaced() {
    let labelled = |fixture: Fixture, short| fixture.with(json!({"metadata": {"labels": annotations(short)}}));
    assert_eq!(codes(Inject::Off, [labelled(deployment("", "", &[]), "search")]), "misplaced");
    assert_eq!(codes(Inject::Off, [labelled(deployment("search", "", &[]), "search")]), "");
    assert_eq!(codes(Inject::Off, [labelled(secret("db", "eso"), "match")]), "misplaced");
    assert_eq!(codes(Inject::On, [labelled(secret("db", "eso"), "match")]), "");
}

#[test]
fn an_unseen_reference_matters_only_when_paired_on_paper() {
    let volumes = json!({"spec": {"template": {"spec": {"volumes": [{"name": "v", "secret": {"secretName": "db"}}]}}}});
    for (metadata, expected) in
        [("search", "unseen-reference"), ("auto", "unseen-reference"), ("reload=db", ""), ("", "")]
    {
        let objects = [external_secret("db", ""), deployment(metadata, "", &[]).with(volumes.clone())];
        assert_eq!(codes(Inject::On, objects), expected, "{metadata}");
    }
}

#[test]
fn a_hold_on_the_rollout_is_reported_unless_reloader_will_lift_it() {
    let table = [
        ("", json!({"updateStrategy": {"type": "OnDelete"}}), "will-not-roll"),
        ("", json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}), "will-not-roll"),
        ("", json!({"updateStrategy": {"rollingUpdate": {"partition": 0}}}), ""),
        ("", json!({"paused": true}), "will-not-roll"),
        ("pause-period=1h30m paused-at=2030-01-01T11:00:00Z", json!({"paused": true}), ""),
        ("pause-period=5m paused-at=2030-01-01T11:00:00Z", json!({"paused": true}), "will-not-roll"),
    ];
    for (metadata, spec, expected) in table {
        let objects = [external_secret("db", ""), deployment(metadata, "", &["db"]).with(json!({"spec": spec}))];
        assert_eq!(codes(Inject::On, objects), expected, "{metadata} {spec}");
    }
}

#[test]
fn every_code_has_its_section_in_the_manual() {
    let manual = include_str!("../../../docs/findings.md");
    for code in Code::ALL {
        assert!(manual.lines().any(|line| line.trim_matches(['#', ' ', '`']) == code.name()), "{code}");
    }
}

#[test]
fn warnings_are_short_printable_and_name_the_secret() {
    for (metadata, template) in [("", ""), ("", "cm-auto"), ("search=\u{1b}[2J", ""), ("search", "")] {
        let objects = [external_secret("db-creds", ""), deployment(metadata, template, &["db-creds"])];
        let findings = World::under(Policy { inject: Inject::Off, ..policy() }, objects).findings();
        assert!(!findings.is_empty());
        for warning in findings.iter().map(|finding| finding.warning()) {
            assert!(warning.len() <= 120 && warning.contains("db-creds") && !warning.contains('\u{1b}'), "{warning}");
        }
    }
}

#[test]
fn a_required_key_is_missing_only_where_that_is_certain() {
    let needing = |reference| {
        let containers = json!([{"env": [{"valueFrom": {"secretKeyRef": reference}}]}]);
        deployment("", "", &[]).with(json!({"spec": {"template": {"spec": {"containers": containers}}}}))
    };
    let app = needing(json!({"name": "db", "key": "user"}));
    let (user, other) = (json!([{"secretKey": "user"}]), json!([{"secretKey": "other"}]));
    let table = [
        (json!({"data": user}), ""),
        (json!({"data": other}), "missing-key"),
        (json!({"data": other, "dataFrom": [{}]}), ""),
        (json!({"data": other, "target": {"creationPolicy": "Merge"}}), ""),
        (json!({"data": other, "target": {"template": {"data": {"user": "x"}}}}), ""),
        (json!({"data": user, "dataFrom": [{}], "target": {"template": {"data": {"url": "x"}}}}), "missing-key"),
        (json!({"data": user, "target": {"template": {"data": {"url": "x"}, "mergePolicy": "Merge"}}}), ""),
        (json!({"data": other, "target": {"template": {"templateFrom": [{}]}}}), ""),
    ];
    for (spec, expected) in table {
        assert_eq!(
            codes(Inject::On, [app.clone(), external_secret("db", "").with(json!({"spec": spec}))]),
            expected,
            "{spec}"
        );
    }
    let plain = secret("db", "").with(json!({"stringData": {"other": "x"}}));
    assert_eq!(codes(Inject::On, [app.clone(), plain.clone()]), "missing-key");
    assert_eq!(codes(Inject::On, [needing(json!({"name": "db", "key": "user", "optional": true})), plain]), "");
    assert_eq!(codes(Inject::On, [app, secret("db", "").written(0)]), "");
}

#[test]
fn an_interval_of_zero_is_noted_unless_it_is_meant_or_a_refresh_would_do_harm() {
    let table = [
        (json!({"refreshInterval": "0"}), true),
        (json!({"refreshInterval": 0}), true),
        (json!({"refreshInterval": "0h0m0s", "refreshPolicy": "Periodic"}), true),
        (json!({"refreshInterval": "10m"}), false),
        (json!({"refreshInterval": "0", "refreshPolicy": "CreatedOnce"}), false),
        (json!({"refreshInterval": "0", "refreshPolicy": "OnChange"}), false),
        (json!({"refreshInterval": "0", "target": {"immutable": true}}), false),
        (json!({"refreshInterval": "0", "dataFrom": [{"sourceRef": {"generatorRef": {}}}]}), false),
    ];
    for (spec, expected) in table {
        let world = World::new([external_secret("db", "match").with(json!({"spec": spec}))]);
        let findings = AuditResult::of(&world.status(0), world.index.subjects()).findings;
        assert_eq!(findings.iter().any(|finding| finding.code == Code::NeverRefreshes), expected, "{spec}");
    }
}
