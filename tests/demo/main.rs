//! `cargo run --example demo`: secretwire behind a real API server on loopback. Add `-- --stay` to keep it up.

#[path = "../harness/mod.rs"]
mod harness;

use std::process::ExitCode;

use clap::Parser;
use harness::install::Stack;
use harness::process::{AS_SECRETWIRE, run};
use harness::*;

const MANIFESTS: &str = "tests/demo/shop.yaml";

/// Shows secretwire behind a real API server on loopback.
#[derive(Parser)]
struct Args {
    /// Keep the cluster up afterwards, until Ctrl-C
    #[arg(long)]
    stay: bool,
}

fn main() -> ExitCode {
    if std::env::var_os(AS_SECRETWIRE).is_some() {
        return secretwire::run();
    }
    let args = Args::parse();
    println!("Starting etcd, kube-apiserver and secretwire on loopback.");
    println!(
        "No ESO or Reloader runs: the ExternalSecret type is a stand-in, and the demo writes the Secret as ESO would."
    );
    let stack = Stack::start("");
    let cluster = &stack.cluster;
    println!("Kubeconfig: {}", cluster.kubeconfig);
    wiring_story(cluster);
    cluster.with_kubelet("shop", || stale_story(cluster));
    if args.stay {
        let kubectl = binaries::locate("kubectl").unwrap();
        println!(
            "\nThe cluster is up, with injection on. Ctrl-C ends it and removes its files. In another terminal:\n"
        );
        println!("  export KUBECONFIG={}\n  {} apply -f YOUR.yaml", cluster.kubeconfig, kubectl.display());
        loop {
            std::thread::park();
        }
    }
    println!("\nDone, and cleaned up. To try your own manifests: cargo run --example demo -- --stay");
    ExitCode::SUCCESS
}

fn wiring_story(cluster: &Cluster) {
    heading("1. The warn-only phase: an ExternalSecret and its Deployment, with neither annotation");
    cluster.create(&namespace("staging", "")).ok();
    set_modes(cluster, "staging", "off", "warn");
    assert!(kubectl(cluster, &format!("-n staging apply -f {MANIFESTS}")).ok().err.contains("missing-search"));

    heading("2. The same manifests where validation denies");
    cluster.create(&namespace("shop", "")).ok();
    set_modes(cluster, "shop", "off", "deny");
    assert!(kubectl(cluster, &format!("-n shop apply -f {MANIFESTS}")).refused().contains("missing-search"));

    heading("3. The same manifests with injection on");
    set_modes(cluster, "shop", "on", "deny");
    kubectl(cluster, &format!("-n shop apply -f {MANIFESTS}")).ok();
    println!("# ESO would now write the Secret.");
    assert!(cluster.create(&managed_secret("shop", "db-creds")).ok().body.is_wired());
    let column = |half| format!(r"{}:.metadata.annotations.reloader\.stakater\.com/{half}", str::to_uppercase(half));
    let columns = format!("KIND:.kind,NAME:.metadata.name,{},{}", column("search"), column("match"));
    kubectl(cluster, &format!("-n shop get deployments,secrets -o custom-columns={columns}")).ok();
    assert!(cluster.get(&deployment("shop", "checkout", &[])).is_wired());
}

fn stale_story(cluster: &Cluster) {
    heading("4. The password rotates while no Reloader runs, with every annotation in place");
    println!("# There is no node: a stand-in reports each pod as started, and nothing runs in it.");
    cluster.await_available("shop");
    kubelet::let_time_pass();
    println!("# ESO would now write the new password. Reloader starts afterwards, and sees no change.");
    cluster.patch(&secret("shop", "db-creds"), json!({"data": {"password": base64("second")}})).ok();
    cluster.run_reloader(&reloader("kube-system", &[]));
    assert_has(&command(cluster, "audit -n shop").out, &["1 stale"]);
    command(cluster, "explain secret/db-creds -n shop");

    heading("5. May the old password be revoked?");
    cluster.patch(&external_secret("shop", "db-creds"), json!({"status": {"refreshTime": kubelet::now()}})).ok();
    assert_eq!(command(cluster, "wait secret/db-creds -n shop --timeout 0s").code, Some(1));
    command(cluster, "restart -n shop --yes").ok();
    command(cluster, "wait secret/db-creds -n shop").ok();
}

fn command(cluster: &Cluster, args: &str) -> Output {
    println!("\n$ secretwire {args}");
    let output = cluster.run(args);
    print!("{}{}", output.out, output.err);
    output
}

fn set_modes(cluster: &Cluster, namespace: &str, inject: &str, validate: &str) {
    let labels = format!("secretwire.dev/inject={inject} secretwire.dev/validate={validate}");
    kubectl(cluster, &format!("label --overwrite namespace {namespace} {labels}")).ok();
    // The API server and secretwire each learn of the labels from a watch.
    let probe = deployment(namespace, "probe", &[]).annotated("secretwire.dev/verify", "true");
    eventually("the new modes", || {
        let answers = cluster.dry_run(&probe).warnings;
        answers.contains(&format!("inject {inject}, validate {validate}"))
            && !(validate == "deny" && answers.contains("within the mutating call"))
    });
}

fn heading(text: &str) {
    println!("\n== {text}\n");
}

fn kubectl(cluster: &Cluster, args: &str) -> Output {
    let shown: Vec<_> =
        args.split(' ').map(|arg| if arg.contains('\\') { format!("'{arg}'") } else { arg.into() }).collect();
    println!("$ kubectl {}", shown.join(" "));
    let output = run(cluster.client("kubectl").current_dir(ROOT).args(args.split(' ')), "");
    print!("{}{}", output.out, output.err);
    output
}
