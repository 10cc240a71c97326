//! `check --fix` puts `match` where the Secret's producer will keep it.

use crate::harness::process::{Scratch, run};
use crate::harness::*;

fn owned(object: &Value, owner: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "controller": true,
    });
    object.with(json!({"metadata": {"ownerReferences": [reference]}}))
}

fn sealed() -> Value {
    object("bitnami.com/v1alpha1", "SealedSecret", "shop", "db").with(json!({"spec": {"encryptedData": {"a": "AgB"}}}))
}

fn vault(kind: &str, create: bool) -> Value {
    object("secrets.hashicorp.com/v1beta1", kind, "shop", "kv")
        .with(json!({"spec": {"destination": {"name": "db", "create": create}}}))
}

/// Fixes these objects beside a consumer of `db`. Gives them as they then are, and the report of a second run.
fn fix(objects: &[Value], secrets: &str) -> (Vec<Value>, Output) {
    let dir = Scratch::new();
    dir.write("app.json", deployment("shop", "app", &["db"]).annotated(SEARCH, "true").to_string());
    let write = |(n, object)| dir.write(&format!("{n}.json"), serde_json::to_string_pretty(object).unwrap());
    let files: Vec<_> = objects.iter().enumerate().map(write).collect();
    let check = |args: &[&str]| {
        run(secretwire().current_dir(&dir.path).args(["check", ".", "--secrets", secrets]).args(args), "")
    };
    check(&["--fix"]);
    let read = |file| serde_json::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    (files.iter().map(read).collect(), check(&["-o", "json"]))
}

#[test]
fn match_is_added_to_the_field_that_the_producer_copies() {
    let in_template = json!({"spec": {"template": {"metadata": {"annotations": {MATCH: "true"}}}}});
    let in_destination = json!({"spec": {"destination": {"annotations": {MATCH: "true"}}}});
    let table = [
        (sealed(), "sealed-secrets", &in_template),
        (sealed(), "all", &in_template),
        (vault("VaultStaticSecret", true), "vault-secrets-operator", &in_destination),
        (vault("VaultDynamicSecret", true), "vault-secrets-operator", &in_destination),
    ];
    for (object, secrets, added) in table {
        let (fixed, report) = fix(std::slice::from_ref(&object), secrets);
        assert_eq!(fixed, [object.with(added.clone())]);
        assert_eq!(report.ok().json()["summary"]["paired"], 1);
    }
    let product = owned(&secret("shop", "db"), &sealed());
    assert_eq!(fix(&[product.clone(), sealed()], "sealed-secrets").0, [product, sealed().with(in_template)]);
}

#[test]
fn a_producer_that_is_not_covered_or_sets_no_annotations_is_left_alone() {
    for (object, secrets) in [(sealed(), "eso"), (vault("VaultStaticSecret", false), "vault-secrets-operator")] {
        let (fixed, report) = fix(std::slice::from_ref(&object), secrets);
        assert_eq!((fixed, findings(&report)), (vec![object], vec![]));
    }
}

#[test]
fn an_object_that_its_owner_would_revert_is_not_fixed_and_the_owner_is_named() {
    let parent = object("external-secrets.io/v1", "ClusterExternalSecret", "", "everywhere");
    let table = [
        (owned(&secret("shop", "db"), &sealed()), "spec.template.metadata.annotations of SealedSecret db"),
        (
            owned(&external_secret("shop", "db"), &parent),
            "spec.externalSecretMetadata.annotations of ClusterExternalSecret everywhere",
        ),
    ];
    for (object, place) in table {
        let (fixed, report) = fix(std::slice::from_ref(&object), "eso,sealed-secrets");
        assert_eq!(fixed, [object]);
        assert_has(&report.out, &[place]);
    }
}

#[test]
fn a_cluster_external_secret_is_fixed_in_the_field_that_reaches_its_childrens_secrets() {
    let parent = |child: Value| {
        object("external-secrets.io/v1", "ClusterExternalSecret", "", "db")
            .with(json!({"spec": {"namespaces": ["shop"], "externalSecretSpec": child}}))
    };
    let annotations = json!({"annotations": {MATCH: "true"}});
    let table = [
        (json!({"target": {"name": "db"}}), json!({"externalSecretMetadata": annotations})),
        (
            json!({"target": {"name": "db", "template": {"type": "Opaque"}}}),
            json!({"externalSecretSpec": {"target": {"template": {"metadata": annotations}}}}),
        ),
    ];
    for (child, added) in table {
        let (fixed, report) = fix(&[parent(child.clone())], "eso");
        assert_eq!(fixed, [parent(child).with(json!({"spec": added}))]);
        assert_eq!(report.ok().json()["summary"]["paired"], 1);
    }
}
