//! Charts that live outside the repository.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::fixture::*;
use crate::harness::*;

/// A chart repository on loopback, which has `web` 1.2.3. It ends when it is dropped.
struct ChartServer {
    url: String,
    requests: Arc<AtomicUsize>,
    _runtime: tokio::runtime::Runtime,
}

impl ChartServer {
    /// It also leaves the chart in the machine's `source/web`, and its archive in `packed`.
    fn start(repo: &Repo) -> Self {
        write_chart(&repo.machine, "source/web", "1.2.3");
        let (source, packed) = (repo.machine.file("source/web"), repo.machine.path.join("packed"));
        repo.program(&format!("helm package {source} -d {}", packed.display()));
        repo.program(&format!("helm repo index {}", packed.display()));

        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        let router = axum::Router::new().fallback(move |uri: http::Uri| {
            counter.fetch_add(1, SeqCst);
            std::future::ready(std::fs::read(packed.join(&uri.path()[1..])).map_err(|_| http::StatusCode::NOT_FOUND))
        });
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { url, requests, _runtime: runtime }
    }

    fn requests(&self) -> usize {
        self.requests.load(SeqCst)
    }
}

fn remote_release(name: &str, version: &str) -> Value {
    let source = json!({"kind": "HelmRepository", "name": "charts", "namespace": "flux-system"});
    helm_release(name, name, json!({"chart": {"spec": {"chart": "web", "version": version, "sourceRef": source}}}))
}

pub fn a_chart_is_pulled_only_when_asked_and_once_for_all_its_releases() {
    let repo = Repo::new();
    let server = ChartServer::start(&repo);
    let source = json!({"repoURL": server.url, "chart": "web", "targetRevision": "1.2.3"});
    repo.objects("source.yaml", &[flux_source("HelmRepository", "flux-system", "charts", json!({"url": server.url}))]);
    repo.objects("apps.yaml", &[remote_release("a", "1.2.3"), application("b", "b", source)]);

    let report = repo.render("--strict");
    assert_eq!((report.code, unchecked(&report).len(), server.requests()), (Some(2), 2, 0));
    assert_eq!(report.json()["summary"]["unchecked_groups"][0]["command"], "secretwire check . --render --pull");

    let chart = repo.machine.file("source/web");
    let piped = ["a", "b"].map(|name| format!("helm template {name} {chart} -n {name}"));
    let report = repo.assert_same_as_piping("--pull", &piped.each_ref().map(String::as_str));
    assert_eq!(server.requests(), 2, "the index and the archive");
    assert!(places(&report).iter().all(|place| place.contains("apps.yaml")), "{}", report.out);
    assert_has(&repo.check(". --render --pull").out, &["as rendered by HelmRelease a/a", "Application argocd/b"]);

    repo.objects("absent.yaml", &[remote_release("c", "9.9.9")]);
    let report = repo.render("--pull");
    assert_eq!((findings(&report).len(), unchecked(&report).len()), (4, 1));
    assert_has(&unchecked(&report)[0], &["absent.yaml:1: HelmRelease c/c: helm: Error:", "9.9.9"]);
}

pub fn a_chart_dir_supplies_a_folder_or_an_archive_of_the_right_version() {
    let repo = Repo::new();
    let server = ChartServer::start(&repo);
    let oci = json!({"url": server.url.replace("http", "oci") + "/charts/web", "ref": {"tag": "1.2.3"}});
    let by_reference = helm_release("b", "b", json!({"chartRef": {"kind": "OCIRepository", "name": "web"}}));
    repo.objects(
        "apps.yaml",
        &[remote_release("a", "1.x"), by_reference, flux_source("OCIRepository", "b", "web", oci)],
    );
    let chart = repo.machine.file("source/web");
    let piped = ["a", "b"].map(|name| format!("helm template {name} {chart} -n {name}"));
    let piped = piped.each_ref().map(String::as_str);
    for folder in ["source", "packed"] {
        repo.assert_same_as_piping(&format!("--chart-dir {}", repo.machine.file(folder)), &piped);
    }
    // Inside the repository, it is not rendered with its defaults as well.
    write_chart(&repo.dir, "vendor/web", "1.2.3");
    repo.assert_same_as_piping("--chart-dir vendor", &piped);

    repo.objects("newer.yaml", &[remote_release("c", "2.0.0")]);
    assert_has(
        &unchecked(&repo.render("--chart-dir vendor"))[0],
        &["web 2.0.0 needs --pull, as --chart-dir has 1.2.3"],
    );
    assert_eq!(server.requests(), 0);
    assert_has(&repo.check(". --render --chart-dir absent").refused(), &["absent is not a folder"]);
}

pub fn a_dependency_is_pulled_to_a_temporary_folder() {
    let repo = Repo::new();
    let server = ChartServer::start(&repo);
    let dependencies = json!([{"name": "web", "version": "1.2.3", "repository": server.url}]);
    let chart = json!({"apiVersion": "v2", "name": "umbrella", "version": "1.0.0", "dependencies": dependencies});
    repo.objects("umbrella/Chart.yaml", &[chart]);
    repo.write("umbrella/values.yaml", "web: {secret: from-parent}\n");
    assert_has(&unchecked(&repo.render(""))[0], &["chart umbrella: chart web 1.2.3 needs --chart-dir or --pull"]);
    assert_eq!(subjects(&repo.render("--pull")), ["default from-parent", "default release-name-web"]);
}

pub fn what_a_kustomization_would_fetch_is_left_out_and_hides_no_other_object() {
    let repo = Repo::new();
    let server = ChartServer::start(&repo);
    repo.machine.write("packed/app.json", deployment("", "remote", &["db-creds"]).to_string());
    repo.base("base");
    let helm_charts = json!([{"name": "web", "repo": server.url, "version": "1.2.3", "releaseName": "r"}]);
    repo.objects("charted/kustomization.yaml", &[json!({"helmCharts": helm_charts})]);
    repo.objects("remote/kustomization.yaml", &[json!({"resources": [format!("{}/app.json", server.url)]})]);
    std::os::unix::fs::symlink("../remote", repo.dir.file("base/link")).unwrap();
    repo.write("all/kustomization.yaml", "namespace: shop\nresources: [../base, ../charted, ../base/link]\n");

    let report = repo.render("");
    assert_eq!((subjects(&report), server.requests()), (vec!["shop checkout".into(), "shop db-creds".into()], 0));
    let expected = [
        "charted/kustomization.yaml:1: kustomization charted: chart web 1.2.3 needs --chart-dir or --pull",
        "remote/kustomization.yaml:1: kustomization remote: it includes a URL, which needs --pull",
    ];
    assert_eq!(unchecked(&report), expected);
    let all = ["shop checkout", "shop db-creds", "shop default-creds", "shop r-web", "shop remote"];
    assert_eq!(subjects(&repo.render("--pull --strict")), all);

    // A patch could change any verdict, so nothing is built without it.
    let requests = server.requests();
    let patches = json!([{"path": format!("{}/patch.yaml", server.url)}]);
    repo.objects("all/kustomization.yaml", &[json!({"resources": ["../base"], "patches": patches})]);
    assert_has(&unchecked(&repo.render("")).join("\n"), &["kustomization all: a kustomization names a URL"]);
    assert_eq!(server.requests(), requests);
}
