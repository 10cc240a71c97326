//! Where Flux, Argo CD or Kustomize would do something else than a plain build, we do the same or say so.

use super::fixture::*;
use crate::harness::*;

#[track_caller]
fn assert_unchecked(repo: &Repo, causes: &[&str]) {
    let report = repo.render("--strict");
    assert_has(&unchecked(&report).join("\n"), causes);
    assert_ne!(report.code, Some(0));
}

pub fn kustomizations_in_a_circle_and_documents_that_kustomize_drops_are_unchecked() {
    let repo = Repo::new();
    repo.write("a/shop.yaml", SHOP);
    repo.write("a/kustomization.yaml", "resources: [shop.yaml, ../b]\n");
    repo.write("b/kustomization.yaml", "resources: [../a]\n");
    assert_unchecked(&repo, &["cycle detected"]);

    let repo = Repo::new();
    repo.base("base");
    repo.dir
        .write("base/shop.yaml", Vec::from_iter(format!("\u{feff}{SHOP}").encode_utf16().flat_map(u16::to_le_bytes)));
    assert_unchecked(&repo, &["only the first document of a UTF-16 file"]);
    std::fs::remove_file(repo.dir.file("base/kustomization.yaml")).unwrap();
    repo.objects("flux.yaml", &[flux_kustomization("shop", json!({"path": "base"}))]);
    assert_unchecked(&repo, &["only the first document of a UTF-16 file"]);
}

pub fn what_argo_expands_is_unchecked_and_what_it_drops_is_dropped() {
    for (helm, cause) in [
        (json!({"valueFiles": ["env/*.yaml"], "ignoreMissingValueFiles": true}), "env/*.yaml is a pattern"),
        (json!({"valueFiles": ["$ARGOCD_APP_NAME.yaml"], "ignoreMissingValueFiles": true}), "is a pattern"),
        (json!({"parameters": [{"name": "secret", "value": "${ARGOCD_APP_NAME}-db"}]}), "its parameter secret has a $"),
    ] {
        let repo = Repo::new();
        write_chart(&repo.dir, "charts/web", "1.0.0");
        repo.objects("app.yaml", &[application("web", "shop", json!({"path": "charts/web", "helm": helm}))]);
        assert_unchecked(&repo, &[cause]);
    }
    for settings in [json!({"helm": {}}), json!({"helm": {"valueFiles": []}}), json!({"directory": {"jsonnet": {}}})] {
        let repo = Repo::new();
        repo.write("base/shop.yaml", SHOP);
        repo.write("base/kustomization.yaml", "namespace: prod\nresources: [shop.yaml]\n");
        repo.objects("app.yaml", &[application("shop", "prod", json!({"path": "base"}).with(settings))]);
        repo.assert_same_as_piping("", &["kubectl kustomize base"]);
    }

    let repo = Repo::new();
    repo.objects("shop/secret.yaml", &[external_secret("", "db").annotated(MATCH, "true")]);
    let app = serde_saphyr::to_string(&deployment("", "app", &["db"])).unwrap();
    repo.write("shop/app.yaml", &format!("# +argocd:skip-file-rendering\n{app}"));
    repo.objects("app.yaml", &[application("shop", "shop", json!({"path": "shop"}))]);
    assert_eq!(subjects(&repo.render("-n shop --strict").ok()), [""; 0]);
}

pub fn a_deployer_edits_the_folders_own_kustomization() {
    let settings = json!({"components": ["../worker"], "namePrefix": "new-"});
    for deployer in [
        flux_kustomization("shop", json!({"path": "shop"}).with(settings.clone())),
        application("shop", "shop", json!({"path": "shop", "kustomize": settings})),
    ] {
        let repo = Repo::new();
        repo.objects("shop/secret.yaml", &[external_secret("", "db").annotated(MATCH, "true")]);
        repo.objects(
            "worker/apps.yaml",
            &[deployment("", "patched", &["new-db"]), deployment("", "left", &["new-db"])],
        );
        repo.write("worker/kustomization.yaml", "kind: Component\nresources: [apps.yaml]\n");
        let add_search = json!([{"op": "add", "path": "/metadata/annotations", "value": {SEARCH: "true"}}]);
        let own = json!({
            "namespace": "shop",
            "namePrefix": "old-",
            "resources": ["secret.yaml", "own.yaml"],
            "patches": [{"target": {"name": "patched"}, "patch": add_search.to_string()}],
        });
        repo.objects("shop/own.yaml", &[deployment("", "own", &["new-db"])]);

        repo.objects("shop/kustomization.yaml", &[own]);
        repo.objects("deployer.yaml", &[deployer]);
        assert_eq!(subjects(&repo.render("--strict")), ["shop new-left", "shop new-own"]);
    }
}

pub fn flux_strips_quotes_and_line_breaks_ignores_files_and_pins_by_digest() {
    let repo = Repo::new();
    write_chart(&repo.dir, "charts/web", "1.0.0");
    let from =
        json!({"valuesFrom": [{"kind": "ConfigMap", "name": "values", "valuesKey": "name", "targetPath": "secret"}]});
    let values = object("v1", "ConfigMap", "shop", "values").with(json!({"data": {"name": "'quoted'"}}));
    repo.objects("release.yaml", &[local_release("shop", "front", from), values]);
    repo.assert_same_as_piping("", &["helm template front charts/web -n shop --set secret=quoted"]);
    repo.write("charts/.sourceignore", "web.yaml\n");
    assert_unchecked(&repo, &["charts/web/templates/web.yaml, which Flux leaves out"]);

    let repo = Repo::new();
    repo.objects("apps/secret.yaml", &[external_secret("", "db").annotated(MATCH, "true")]);
    for name in ["kept", "by-file", "by-spec"] {
        repo.objects(&format!("apps/{name}.yaml"), &[deployment("", &format!("${{team}}-{name}"), &["db"])]);
    }
    repo.write(".sourceignore", "by-file.yaml\n");
    let source = flux_source("GitRepository", "flux-system", "fleet", json!({"ignore": "/apps/by-spec.yaml\n"}));
    let spec = json!({"path": "apps", "targetNamespace": "shop", "postBuild": {"substitute": {"team": "red\n"}}});
    repo.objects("flux.yaml", &[source, flux_kustomization("apps", spec)]);
    assert_eq!(subjects(&repo.render("-n shop --strict")), ["shop red-kept"]);

    let repo = Repo::new();
    let pinned = json!({"url": "oci://127.0.0.1:1/web", "ref": {"tag": "1.0.0", "digest": "sha256:00"}});
    let release = helm_release("shop", "web", json!({"chartRef": {"kind": "OCIRepository", "name": "web"}}));
    repo.objects("release.yaml", &[flux_source("OCIRepository", "shop", "web", pinned), release]);
    assert_unchecked(&repo, &["pinned by a digest"]);
}
