//! A cluster of 1,000 namespaces beside one of 100.

use std::time::Duration;

use crate::direct::Caller;
use crate::harness::browser::Browser;
use crate::harness::install::Stack;
use crate::harness::process::{free_port, run as run_program};
use crate::harness::*;
use crate::measure::{cpu, interleave, median, memory, seconds, target};
use crate::populate::{MODEL, fill, namespace_name};
use crate::subject::{real_review, sample, timed_dry_run};

const WRITES: &[&str] = &["create", "update", "patch", "delete"];
/// Long enough for every watch to be renewed.
const SETTLED: Duration = Duration::from_secs(90);
const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// What `serve` lists, and all that `audit` finds anything in.
pub const LISTS: [(&str, &str); 7] = [
    ("/api/v1/namespaces?", METADATA),
    ("/api/v1/secrets?fieldSelector=type!=helm.sh/release.v1,type!=bootstrap.kubernetes.io/token&", METADATA),
    ("/api/v1/pods?fieldSelector=status.phase!=Succeeded,status.phase!=Failed&", "application/json"),
    ("/apis/apps/v1/deployments?", "application/json"),
    ("/apis/apps/v1/statefulsets?", "application/json"),
    ("/apis/apps/v1/daemonsets?", "application/json"),
    ("/apis/external-secrets.io/v1/externalsecrets?", "application/json"),
];

fn peak(serve: &Serve) -> f64 {
    memory(serve.process.id(), "VmHWM").unwrap()
}

fn start(namespaces: usize, args: &str) -> (Stack, f64) {
    let cluster = Cluster::start_for_benchmark();
    cluster.define_external_secrets("v1");
    let install = cluster.install();
    let mut stack = Stack { serve: Serve::start(&cluster, &install, args), install, cluster };
    let empty = peak(&stack.serve);
    fill(&stack.cluster, namespaces);
    stack.restart(args);
    (stack, empty)
}

/// Fetches the lists side by side and in the same pages as secretwire, and looks at nothing but the next page's token.
pub fn fetch(cluster: &Cluster, lists: &[(&str, &str)]) {
    let list = |(path, accept): (&str, &str)| {
        let mut token = String::new();
        loop {
            let request = cluster.agent.get(format!("{}{path}limit=500&continue={token}", cluster.url));
            let response = request
                .header("authorization", format!("Bearer {}", cluster.token))
                .header("accept", accept)
                .call()
                .unwrap();
            assert_eq!(response.status(), 200);
            let page = response.into_body().into_with_config().limit(1 << 30).read_to_vec().unwrap();
            let next = memchr::memmem::find(&page, br#""continue":""#)
                .map(|at| page[at + 12..].iter().take_while(|&&b| b != b'"'));
            token = next.into_iter().flatten().map(|&byte| char::from(byte)).collect();
            if token.is_empty() {
                return;
            }
        }
    };
    std::thread::scope(|scope| lists.iter().for_each(|&each| drop(scope.spawn(move || list(each)))));
}

pub fn run() {
    let ((mut small, empty), (large, _)) = (start(100, ""), start(1000, ""));
    let stacks = [&small, &large];
    println!("Scale: the large cluster has 50,000 Secrets, 5,000 ExternalSecrets, 10,000 workloads and 30,000 pods");
    target("peak MiB on an empty cluster", empty, ..=20.0);

    let times = interleave(4, 5, |arm| match arm {
        0 => seconds(|| fetch(&large.cluster, &LISTS)),
        1 => {
            let started = std::time::Instant::now();
            let serve = Serve::spawn(&large.cluster, &large.install.kubeconfig, free_port(), "");
            while serve.ops("/readyz").0 != 200 && started.elapsed() < Duration::from_secs(300) {
                std::thread::sleep(Duration::from_millis(20));
            }
            started.elapsed().as_secs_f64()
        }
        2 => seconds(|| assert_has(&large.cluster.run("inventory -A").ok().out, &[" managed Secrets in "])),
        _ => seconds(|| assert_eq!(large.cluster.run("audit -A -o json").json()["summary"]["paired"], 10_000)),
    });
    let [fetching, ready, inventory, audit] = [0, 1, 2, 3].map(|arm| median(&times[arm]));
    println!(
        "  Seconds, median of 5: fetching the lists {fetching:.1}, becoming ready {ready:.1}, audit -A {audit:.1}, inventory -A {inventory:.1}"
    );
    target("becoming ready over fetching", ready / fetching, ..=1.5);
    target("audit -A over fetching", audit / fetching, ..=1.5);

    target("inventory -A over fetching", inventory / fetching, ..=1.5);

    page(&large.cluster);

    let pid = large.serve.process.id();
    let used = cpu(pid);
    let idle = seconds(|| std::thread::sleep(SETTLED));
    target("percent of a core when settled", 100.0 * (cpu(pid) - used) / idle, ..1.0);
    // The model namespace's rotations get their Events.
    let writes = large.cluster.calls(WRITES, "") - large.cluster.calls(WRITES, MODEL);
    target("writes since it first started", writes as f64, ..=0.0);

    crate::commands::wait(&large.cluster);

    let app = sample(&namespace_name(7), "new", "secret-0");
    let mut callers =
        stacks.map(|stack| Caller::new(&stack.cluster, stack.serve.port, &real_review(&stack.cluster, &app)));
    let direct = interleave(2, 5000, |arm| 1e3 * seconds(|| callers[arm].call()));
    let through = interleave(2, 500, |arm| timed_dry_run(&stacks[arm].cluster, &app));
    for (way, samples) in [("directly", direct), ("through the API server", through)] {
        println!("  Median ms {way}: small {:.3}, large {:.3}", median(&samples[0]), median(&samples[1]));
        target(&format!("latency {way}, large over small"), median(&samples[1]) / median(&samples[0]), ..=1.1);
    }

    rotations(&small, &large);

    relist(&large);
    println!("  Peak MiB on the small cluster: {:.1}", peak(&small.serve));
    target("peak MiB on the large cluster, through start-up and a relist", peak(&large.serve), ..=100.0);
    drop(large);
    large_objects(&mut small);
}

/// The large cluster under delivery, through start-up, a quiet minute and a relist.
pub fn delivery() {
    let (large, _) = start(1000, "--restarts secretwire --soak 30s");
    let writes = || large.cluster.calls(WRITES, "");
    // The model namespace's rotations get their Events first.
    std::thread::sleep(Duration::from_secs(15));
    let (pid, writes_before) = (large.serve.process.id(), writes());
    let used = cpu(pid);
    let idle = seconds(|| std::thread::sleep(Duration::from_secs(60)));
    println!("Delivery on the large cluster");
    target("percent of a core in a quiet minute", 100.0 * (cpu(pid) - used) / idle, ..1.0);
    target("writes in that minute", (writes() - writes_before) as f64, ..=0.0);
    relist(&large);
    target("peak MiB, through start-up and a relist", peak(&large.serve), ..=100.0);
}

/// `audit -o html` in Chromium, until the next frame is drawn.
fn page(cluster: &Cluster) {
    if binaries::locate("chromedriver").is_none() {
        return println!("  NOT MEASURED: the HTML page, which needs chromedriver");
    }
    let html = cluster.run("audit -A -o html").out;
    let (file, browser) = (cluster.dir.write("audit.html", &html), Browser::start(cluster));
    let frame = json!({"expression": "new Promise(done => requestAnimationFrame(() => setTimeout(done)))", "awaitPromise": true});
    let timed = |action: &dyn Fn()| {
        seconds(|| {
            action();
            browser.devtools("Runtime.evaluate", frame.clone());
        })
    };
    let opening = timed(&|| drop(browser.open(&file)));
    let keys = Vec::from_iter("/team-77".chars().map(|key| timed(&|| browser.press(&key.to_string()))));
    let (megabytes, slowest) = (html.len() as f64 / 1e6, keys.iter().copied().fold(0.0, f64::max));
    println!(
        "  audit -A -o html: {megabytes:.1} MB, opens in {opening:.1} s; a key of a search takes {:.2} s, at most {slowest:.2}",
        median(&keys)
    );
}

/// What a change to one Secret costs: with 2 consumers in each cluster, and then with 200.
fn rotations(small: &Stack, large: &Stack) {
    const TURNS: usize = 200;
    /// Staleness is judged again 5 seconds after a change, and that work counts.
    const AFTERMATH: Duration = Duration::from_secs(7);
    let (ns, mut turn) = (namespace_name(7), 0..);
    let mut cost = |stacks: &[&Stack]| {
        let used = || Vec::from_iter(stacks.iter().map(|stack| cpu(stack.serve.process.id())));
        let before = used();
        interleave(stacks.len(), TURNS, |arm| {
            let rotation = json!({"data": {"password": base64(&turn.next().unwrap().to_string())}});
            seconds(|| drop(stacks[arm].cluster.patch(&secret(&ns, "secret-1"), rotation).ok()))
        });
        std::thread::sleep(AFTERMATH);
        Vec::from_iter(used().iter().zip(before).map(|(after, before)| (after - before) * 1e3 / TURNS as f64))
    };
    let few = cost(&[small, large]);
    (2..200).for_each(|n| drop(large.cluster.create(&sample(&ns, &format!("more-{n}"), "secret-1")).ok()));
    std::thread::sleep(AFTERMATH);
    let many = cost(&[large])[0];
    println!("  CPU ms for a rotation: small {:.2}, large {:.2}, large with 200 consumers {many:.2}", few[0], few[1]);
    target("CPU for a rotation, large over small", few[1] / few[0], ..=1.5);
    target("CPU for a rotation, 200 consumers over 2", many / few[1], ..=100.0);
}

/// The API server comes back with no history, having moved on while secretwire was stopped.
fn relist(Stack { cluster, serve, .. }: &Stack) {
    let lists = serve.metric("watch_lists_total");
    serve.process.signal("STOP");
    cluster.stop_api_server();
    let bump = json!({"key": base64("/bench"), "value": base64("1")}).to_string();
    cluster.agent.post(format!("{}/v3/kv/put", cluster.plane().etcd_url)).send(bump).unwrap();
    cluster.start_api_server();
    serve.process.signal("CONT");
    eventually("the relist", || serve.metric("watch_lists_total") >= lists + LISTS.len() as f64);
}

fn large_objects(stack: &mut Stack) {
    let ns = namespace_name(8);
    let sized = |n: usize, bytes| {
        secret(&ns, &format!("big-{n}")).with(json!({"data": {"password": base64(&"x".repeat(bytes))}}))
    };
    let applied =
        json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter((0..250).map(|n| sized(n, 180_000)))});
    run_program(stack.cluster.client("kubectl").args(["create", "--save-config", "-f", "-"]), applied.to_string()).ok();
    (250..500).for_each(|n| drop(stack.cluster.create(&sized(n, 1 << 20)).ok()));
    stack.restart("");
    println!("  Peak MiB on the small cluster with 500 Secrets of 180 KB to 1 MiB more: {:.1}", peak(&stack.serve));

    let mut app = sample(&ns, "app", "secret-0");
    app["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["LARGE"]);
    let update = review(&app).with(json!({"request": {"operation": "UPDATE", "oldObject": app}}));
    let body = uid_first(&update).replace("LARGE", &r"\u003c".repeat(1_400_000));
    let is_judged = |_: &usize| {
        let (status, answer) = stack.serve.post("/mutate", "application/json", body.as_bytes());
        assert!(status == 200 && (answer.contains("JSONPatch") || answer.contains("too many large")), "{answer}");
        answer.contains("JSONPatch")
    };
    let judged: usize = std::thread::scope(|scope| {
        let clients = Vec::from_iter((0..16).map(|_| scope.spawn(|| (0..5).filter(is_judged).count())));
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });
    println!(
        "  The same, after 16 clients at once sent 80 reviews of {:.1} MB: {:.1}; {judged} were judged, the rest allowed unchecked",
        body.len() as f64 / 1e6,
        peak(&stack.serve)
    );
}
