//! Each layout of a repository gives the findings that the real program's output gives.

use super::fixture::*;
use crate::harness::*;

fn overlays(repo: &Repo, build: &str) {
    repo.base("base");
    let add_search = json!([{"op": "add", "path": "/metadata/annotations", "value": {SEARCH: "true"}}]);
    repo.write("dev/kustomization.yaml", "namespace: dev\nnamePrefix: dev-\nresources: [../base]\n");
    repo.write("prod/kustomization.yaml", "namespace: prod\nresources: [../base]\ncomponents: [../search]\n");
    repo.write(
        "search/kustomization.yaml",
        &format!("kind: Component\npatches: [{{target: {{kind: Deployment}}, patch: '{add_search}'}}]\n"),
    );
    repo.write("test/kustomization.yaml", "namespace: test\nresources: [../base]\n");
    let builds = ["dev", "prod", "test"].map(|folder| format!("{build} {folder}"));
    let report = repo.assert_same_as_piping("", &builds.each_ref().map(String::as_str));
    assert_eq!(subjects(&report), ["prod db-creds", "test checkout", "test db-creds"]);
    let in_base =
        ["missing-match base/shop.yaml 4", "missing-match base/shop.yaml 4", "missing-search base/shop.yaml 31"];
    assert_eq!(places(&report), in_base);
    assert_has(&repo.check(". --render").out, &["as rendered by kustomization prod", "Judged 2 consumers"]);
}

pub fn overlays_with_kubectl() {
    overlays(&Repo::with_programs(&["kubectl"]), "kubectl kustomize");
}

pub fn overlays_with_kustomize() {
    overlays(&Repo::with_programs(&["kustomize"]), "kustomize build");
}

pub fn a_local_chart_with_its_defaults() {
    let repo = Repo::new();
    write_chart(&repo.dir, "charts/web", "1.0.0");
    repo.write("charts/library/Chart.yaml", "apiVersion: v2\nname: library\nversion: 1.0.0\ntype: library\n");
    let report = repo.assert_same_as_piping("", &["helm template charts/web"]);
    let template = "charts/web/templates/web.yaml";
    assert_eq!(places(&report), [format!("missing-match {template} 17"), format!("missing-search {template} 3")]);
    repo.assert_same_as_piping("-n shop", &["helm template charts/web -n shop"]);
}

pub fn helm_releases_with_their_names_namespaces_and_values() {
    let repo = Repo::new();
    write_chart(&repo.dir, "charts/web", "1.0.0");
    let searches = json!({"annotations": {SEARCH: "true"}});
    let from = json!([
        {"kind": "ConfigMap", "name": "values"},
        {"kind": "Secret", "name": "values", "valuesKey": "name", "targetPath": "secret"},
    ]);
    repo.objects(
        "releases.yaml",
        &[
            local_release("shop", "front", json!({"values": {"secret": "front"}})),
            local_release("flux", "back", json!({"targetNamespace": "shop", "values": searches})),
            local_release(
                "blog",
                "x",
                json!({"releaseName": "posts", "valuesFrom": from, "values": {"enabled": true}}),
            ),
            object("v1", "ConfigMap", "blog", "values")
                .with(json!({"data": {"values.yaml": "enabled: false\nsecret: a"}})),
            object("v1", "Secret", "blog", "values").with(json!({"data": {"name": base64("posts")}})),
        ],
    );
    let searches = repo.machine.write("searches.yaml", searches.to_string());
    repo.assert_same_as_piping(
        "",
        &[
            "helm template front charts/web -n shop --set secret=front",
            &format!("helm template shop-back charts/web -n shop -f {searches}"),
            "helm template posts charts/web -n blog --set secret=posts",
        ],
    );
}

pub fn a_post_renderer_counts_and_values_that_no_manifest_gives_withhold_the_verdict() {
    let repo = Repo::new();
    write_chart(&repo.dir, "charts/web", "1.0.0");
    let patch = json!([{"op": "add", "path": "/metadata/annotations", "value": {SEARCH: "true"}}]).to_string();
    let post_renderers = json!([{"kustomize": {"patches": [{"target": {"kind": "Deployment"}, "patch": patch}]}}]);
    repo.objects("a.yaml", &[local_release("shop", "a", json!({"postRenderers": post_renderers}))]);
    repo.objects(
        "b.yaml",
        &[local_release("blog", "b", json!({"valuesFrom": [{"kind": "Secret", "name": "absent"}]}))],
    );
    let report = repo.render("");
    assert_eq!(findings(&report), ["missing-match ExternalSecret/default-creds"]);
    assert_eq!(report.json()["findings"][0]["file"], "a.yaml");
    assert_has(&unchecked(&report).join("\n"), &["b-web", "values that no manifest gives"]);
}

pub fn applications_of_a_chart_a_kustomization_and_a_folder() {
    let repo = Repo::new();
    write_chart(&repo.dir, "charts/web", "1.0.0");
    repo.write("charts/web/prod.yaml", "secret: from-file\n");
    repo.base("base");
    repo.write("overlay/kustomization.yaml", "namespace: built\nresources: [../base]\n");
    repo.objects("plain/app.yaml", &[deployment("", "app", &["db"]), external_secret("", "db")]);
    repo.machine.write("plain/kustomization.yaml", "namespace: plain\nresources: [app.yaml]\n");
    repo.machine.write("plain/app.yaml", std::fs::read(repo.dir.file("plain/app.yaml")).unwrap());
    let parameters = json!([{"name": "secret", "value": "from-parameter"}]);
    let strongest = json!({"releaseName": "other", "valuesObject": {"secret": "inline"}, "parameters": parameters});
    repo.objects(
        "apps.yaml",
        &[
            application("one", "shop", json!({"path": "charts/web", "helm": {"valueFiles": ["prod.yaml"]}})),
            application("two", "blog", json!({"path": "charts/web", "helm": strongest})),
            application("three", "ignored", json!({"path": "overlay"})),
            application("four", "plain", json!({"path": "plain"})),
        ],
    );
    repo.assert_same_as_piping(
        "",
        &[
            "helm template one charts/web -n shop -f charts/web/prod.yaml",
            "helm template other charts/web -n blog --set secret=from-parameter",
            "kubectl kustomize overlay",
            &format!("kubectl kustomize {}", repo.machine.file("plain")),
        ],
    );
}

pub fn a_kustomization_with_helm_charts() {
    let repo = Repo::with_programs(&["helm", "kustomize"]);
    write_chart(&repo.dir, "app/charts/web", "1.0.0");
    repo.base("base");
    repo.write("app/values.yaml", "secret: from-file\n");
    let entry = |name: &str, merge: &str| {
        let inline = json!({"secret": format!("inline-{name}")});
        json!({"name": "web", "releaseName": name, "namespace": name, "valuesFile": "values.yaml",
            "valuesInline": inline, "valuesMerge": merge})
    };
    repo.objects("app/kustomization.yaml", &[json!({"helmCharts": [entry("a", "override"), entry("b", "merge")]})]);
    repo.write("all/kustomization.yaml", "resources: [../app, ../base]\n");
    let report = repo.assert_same_as_piping("", &["kustomize build --enable-helm all"]);
    assert_has(&places(&report).join("\n"), &["missing-search app/kustomization.yaml 1", "base/shop.yaml 31"]);
}

pub fn roots_are_clusters_of_their_own_until_flux_or_argo_joins_them() {
    let repo = Repo::new();
    repo.objects("secrets/db.yaml", &[external_secret("shop", "db")]);
    repo.objects("apps/app.yaml", &[deployment("shop", "app", &["db"])]);
    repo.write("secrets/kustomization.yaml", "resources: [db.yaml]\n");
    repo.write("apps/kustomization.yaml", "resources: [app.yaml]\n");
    let outcome = || {
        let report = repo.render("--strict");
        (findings(&report).len(), report.json()["summary"]["secrets_without_consumer"].as_u64().unwrap())
    };
    let (apart, together) = ((0, 1), (2, 0));
    assert_eq!(outcome(), apart);
    assert_has(&unchecked(&repo.render(""))[0], &["shop/app: Secret db comes from secrets/db.yaml"]);

    let folders = ["secrets", "apps"];
    repo.objects("cluster.yaml", &folders.map(|name| flux_kustomization(name, json!({"path": name}))));
    assert_eq!(outcome(), together);
    let [secrets, apps] = folders.map(|name| application(name, "shop", json!({"path": name})));
    repo.objects("cluster.yaml", &[secrets.clone(), apps.clone()]);
    assert_eq!(outcome(), together);
    repo.objects(
        "cluster.yaml",
        &[secrets, apps.with(json!({"spec": {"destination": {"server": "https://example.com"}}}))],
    );
    assert_eq!(outcome(), apart);
}

pub fn two_flux_clusters_share_a_folder_with_their_own_variables() {
    let repo = Repo::new();
    repo.objects("apps/app.yaml", &[deployment("", "app", &["${APP}-db"]), external_secret("", "${APP}-db")]);
    for cluster in ["dev", "prod"] {
        let folder = format!("clusters/{cluster}");
        repo.write(&format!("{folder}/flux-system/kustomization.yaml"), "resources: [sync.yaml]\n");
        repo.objects(
            &format!("{folder}/flux-system/sync.yaml"),
            &[flux_kustomization("sync", json!({"path": folder}))],
        );
        let spec = json!({"path": "./apps", "targetNamespace": "shop", "postBuild": {"substitute": {"APP": cluster}}});
        repo.objects(&format!("{folder}/apps.yaml"), &[flux_kustomization("apps", spec)]);
    }
    let report = repo.render("--strict");
    assert_eq!(subjects(&report), ["shop app", "shop app", "shop dev-db", "shop prod-db"]);
    assert_eq!((report.code, &report.json()["summary"]["consumers_judged"]), (Some(1), &json!(2)));
}

pub fn a_chart_is_rendered_with_argos_override_files_for_a_cluster_that_has_eso() {
    let repo = Repo::new();
    write_chart(&repo.dir, "charts/web", "1.0.0");
    let gated = external_secret("shop", "gated");
    let condition = r#"{{ if .Capabilities.APIVersions.Has "external-secrets.io/v1/ExternalSecret" }}"#;
    repo.write("charts/web/templates/gated.yaml", &format!("{condition}\n{gated}\n{{{{ end }}}}"));
    repo.write("charts/web/.argocd-source.yaml", "helm: {releaseName: all, valuesObject: {secret: for-all}}\n");
    repo.write("charts/web/.argocd-source-one.yaml", "helm: {releaseName: own}\n");
    repo.objects("apps.yaml", &[application("one", "shop", json!({"path": "charts/web"}))]);
    let report = repo.render("");
    assert_eq!(subjects(&report), ["shop for-all", "shop own-web"]);
    assert_eq!(report.json()["summary"]["secrets_without_consumer"], 1);
}
