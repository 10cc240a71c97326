//! `-o html`, in a real browser.

use crate::harness::browser::Browser;
use crate::harness::install::Stack;
use crate::harness::scene::{Scene, app};
use crate::harness::*;
use crate::shop::{self, NS};

const TAB: &str = "\u{e004}";

const BACKSPACE: &str = "\u{e003}";
const DOWN: &str = "\u{e015}";

fn page(cluster: &Cluster, command: &str) -> String {
    cluster.dir.write(&(cluster::unique("page") + ".html"), cluster.run(&format!("{command} -o html")).out)
}

/// The first count of this name on the page.
fn count(browser: &Browser, name: &str) -> usize {
    browser.visible(&format!("[data-counts={name}] > b"))[0].parse().unwrap()
}

fn set_width(browser: &Browser, width: usize, height: usize) {
    let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
    browser.devtools("Emulation.setDeviceMetricsOverride", metrics);
}

/// On a phone, nothing needs scrolling to the side.
#[track_caller]
fn assert_fits_a_phone(browser: &Browser, file: &str, screenshot: &str) {
    set_width(browser, 390, 2400);
    browser.open(file);
    let beyond = "[...document.querySelectorAll('body *')].filter(e => e.getBoundingClientRect().right > innerWidth).map(e => e.outerHTML.slice(0, 200))";
    browser.screenshot(screenshot);
    assert_eq!(browser.evaluate(beyond), json!([]));
    browser.devtools("Emulation.clearDeviceMetricsOverride", json!({}));
}

pub fn the_page_makes_no_request_keeps_text_as_text_and_is_filtered_by_keyboard() {
    let Stack { cluster, .. } = &shop::install(Value::Null);
    let markup = "</p></script><img src=\"x.png\" onerror=\"document.title='ran'\"><b id=injected>";
    shop::open(cluster, markup);
    let fetch = json!({"spec": {"data": [{"secretKey": "password", "remoteRef": {"key": markup}}]}});
    cluster.patch(&external_secret(NS, "db"), fetch).ok();
    let browser = Browser::start(cluster);
    for command in ["explain secret/db", "explain deployment/ledger", "audit --inject on", "audit"] {
        let file = page(cluster, &format!("{command} -n {NS}"));
        assert_eq!(browser.open(&file), [format!("file://{file}")]);
        assert_eq!(browser.log("browser"), [""; 0]);
        assert_eq!(browser.evaluate("document.querySelectorAll('img, #injected').length"), 0);
        for section in ["#accepted", "#secrets"] {
            assert_has(&browser.visible(section).concat(), &[markup]);
        }
    }
    assert_has(&browser.visible("header").concat(), &[&cluster.url, "namespace shop", "2 workloads stale"]);
    assert_has(&browser.visible(".item")[0], &["stale", "shop/checkout", "secretwire restart deployment/checkout"]);

    browser.press("/SHOP/MAILER");
    let rows = browser.visible(".item").concat();
    assert_has(&rows, &["cannot-wire", "sync-failing", "mailer-7d9c"]);
    assert!(!rows.contains("legacy") && !rows.contains("checkout"), "{rows}");
    browser.press(&format!("{}{TAB}{DOWN}", BACKSPACE.repeat(11)));
    let old_data = browser.visible(".item.row, .item.lane");
    assert!(old_data.len() == 4 && old_data.iter().all(|item| item.contains("stale")), "{old_data:?}");
    assert_has(&browser.visible("#shown")[0], &["Filtered by old data: 2 of 5 pairs"]);
}

pub fn the_counts_and_commands_follow_the_filter_which_is_kept_in_the_address() {
    let Stack { cluster, .. } = &shop::install(Value::Null);
    cluster.create(&namespace("prod", "")).ok();
    cluster.create(&managed_secret("prod", "own")).ok();
    shop::open(cluster, "restarted on Sundays");
    shop::deploy(cluster, &deployment("prod", "web", &["own"]), &["z1z1z"]);
    let (browser, file) = (Browser::start(cluster), cluster.dir.write("all.html", cluster.run("audit -A -o html").out));
    let tile = |name: &str| count(&browser, name);
    browser.open(&file);
    assert_eq!([tile("stale"), tile("paired"), tile("opted-out")], [2, 4, 1]);
    assert_has(
        &browser.visible(".commands").concat(),
        &["secretwire restart -A", "stale workloads, except Deployment shop/ledger"],
    );

    // Every remote key has the word prod in it.
    for query in ["search=prod", "namespace=prod"] {
        browser.open(&format!("{file}?{query}"));
        assert_eq!([tile("stale"), tile("paired"), tile("error")], [0, 1, 0], "{query}");
        assert!(!browser.visible("code").concat().contains("secretwire restart"), "{query}");
    }
    browser.open(&format!("{file}?show=good"));
    assert_has(&browser.visible(".item").concat(), &["api", "web"]);

    browser.open(&file);
    browser.press("/nobody");
    assert_has(&browser.visible("#shown")[0], &["Nothing matches \"nobody\""]);
    assert_eq!(browser.evaluate("location.search"), "?search=nobody");
    browser.evaluate("location.href = 'about:blank'");
    eventually("the other page", || browser.evaluate("location.href") == "about:blank");
    browser.evaluate("history.back()");
    browser.devtools("Emulation.setEmulatedMedia", json!({"media": "print"}));
    eventually("the filter, in print", || browser.visible("#shown").concat().contains("nobody"));

    browser.open(&cluster.dir.write("ages.html", cluster.run("inventory -A -o html").out));
    assert_eq!((count(&browser, "secret"), browser.log("browser")), (3, vec![]));
}

pub fn a_command_copied_from_the_page_clears_its_finding() {
    let Stack { cluster, .. } = &shop::install(Value::Null);
    Scene::play(cluster, managed_secret("", "db"), &[app("app")], |scene| {
        scene.rotate();
        let browser = Browser::start(cluster);
        browser.open(&cluster.dir.write("page.html", scene.run("audit -o html").out));
        browser.press("/");
        eventually("the keyboard to reach the command", || {
            browser.press(TAB);
            browser.evaluate("document.activeElement.matches('.fix code')") == true
        });
        let copied = browser.evaluate("getSelection().toString()");
        assert_eq!(scene.staleness(), ["stale Deployment/app"]);
        cluster.run(copied.as_str().unwrap().strip_prefix("secretwire ").unwrap()).ok();
        assert_eq!(scene.staleness(), [""; 0]);
    });
}

/// The lowest contrast between any badge and the panels.
fn contrast(browser: &Browser) -> f64 {
    let lowest = "(() => {
        const channel = (value) => (value /= 255) <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
        const light = (colour) => colour.match(/\\d+/g).slice(0, 3).map(channel).reduce((sum, c, n) => sum + c * [0.2126, 0.7152, 0.0722][n], 0.05);
        const panel = light(getComputedStyle(document.querySelector('.card')).backgroundColor);
        const inks = [...document.querySelectorAll('.badge, small, a, .tiles b')].map((e) => light(getComputedStyle(e).color));
        return Math.min(...inks.map((ink) => Math.max(ink / panel, panel / ink)));
    })()";
    browser.evaluate(lowest).as_f64().unwrap()
}

pub fn the_page_is_whole_with_scripts_off_in_the_dark_and_in_print() {
    let Stack { cluster, .. } = &shop::install(Value::Null);
    shop::open(cluster, "restarted on Sundays");
    let (browser, file) = (Browser::start(cluster), page(cluster, "audit -n shop"));
    browser.open(&file);
    let mut backgrounds = Vec::new();
    for scheme in ["light", "dark"] {
        browser.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
        assert!(contrast(&browser) >= 4.5, "{scheme}");
        browser.screenshot(scheme);
    }
    assert_ne!(backgrounds[0], backgrounds[1]);

    browser.devtools("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    browser.open(&file);
    assert_eq!(browser.visible("#filters").len(), 0);
    let parts = ["prod/postgres", "checkout-7d9c-k2xwp", "restarted on Sundays", "rotation-check: disabled"];
    assert_has(&browser.visible("main").concat(), &parts);
    let dots = browser.evaluate(
        "[...document.querySelectorAll('.timeline')[0].children].map(e => [e.className, parseInt(e.style.left) < 50])",
    );
    assert_eq!(dots, json!([["good", false], ["bad", true]]));

    browser.evaluate("document.querySelectorAll('details').forEach(e => e.open = false)");
    assert_eq!(browser.visible(".flow").len(), 0);
    browser.devtools(
        "Emulation.setEmulatedMedia",
        json!({"media": "print", "features": [{"name": "prefers-color-scheme", "value": "dark"}]}),
    );
    assert_eq!(browser.visible(".flow").len(), 2);
    assert_eq!(browser.evaluate("getComputedStyle(document.body).backgroundColor"), backgrounds[0]);
    browser.screenshot("print");

    browser.devtools("Emulation.setEmulatedMedia", json!({"media": ""}));
    assert_fits_a_phone(&browser, &file, "narrow");
}

/// The shop, and three Secrets of the remote key `prod/db`, of which only the one in `prod` has the new value. The
/// webhook is stopped at the end, so `billing/invoicer` is not wired.
fn outage() -> Stack {
    let mut stack = shop::install(Value::Null);
    let cluster = &stack.cluster;
    let synced =
        || json!({"status": {"refreshTime": kubelet::now(), "conditions": [{"type": "Ready", "status": "True"}]}});
    let fetch = |ns: &str, name: &str, key: &str| {
        let data = json!([{"secretKey": "password", "remoteRef": {"key": key}}]);
        let spec = json!({"secretStoreRef": {"name": "vault", "kind": "ClusterSecretStore"}, "data": data});
        cluster.create(&external_secret(ns, name).with(json!({"spec": spec})).with(synced())).ok();
        cluster.create(&managed_secret(ns, name)).ok();
    };
    for (ns, name) in [("prod", "db"), ("billing", "postgres"), ("search", "index")] {
        cluster.create(&namespace(ns, "")).ok();
        fetch(ns, name, "prod/db");
    }
    fetch("prod", "cache", "teams/redis");
    kubelet::let_time_pass();
    let (checkout, payroll) =
        (deployment("prod", "checkout", &["db", "cache"]), deployment("billing", "payroll", &["postgres"]));
    shop::deploy(cluster, &checkout, &["a1a1a", "b2b2b"]);
    shop::deploy(cluster, &payroll, &["c3c3c"]);
    shop::deploy(cluster, &deployment("search", "indexer", &["index"]), &["d4d4d"]);
    shop::open(cluster, "restarted on Sundays");

    cluster.patch(&secret("prod", "db"), json!({"data": {"password": base64("second-password")}})).ok();
    cluster.patch(&external_secret("prod", "db"), synced()).ok();
    kubelet::let_time_pass();
    for pod in [shop::pod_of(&checkout, "a1a1a"), shop::pod_of(&payroll, "c3c3c")] {
        let container = cluster.get(&pod)["status"]["containerStatuses"][0].with(json!({"ready": false}));
        let ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": kubelet::now()});
        let status = json!({"status": {"conditions": [ready], "containerStatuses": [container]}});
        cluster.request("PATCH", &format!("{}/status", pod.path()), Some(&status)).ok();
    }
    stack.serve.stop();
    let recreate = json!({"spec": {"replicas": 1, "strategy": {"type": "Recreate"}}});
    let invoicer = deployment("billing", "invoicer", &["postgres"]).with(recreate);
    shop::deploy(&stack.cluster, &invoicer, &["e5e5e"]);
    let status = json!({"status": {"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}});
    stack.cluster.request("PATCH", &format!("{}/status", invoicer.path()), Some(&status)).ok();
    stack
}

pub fn a_lagging_secret_is_never_green_and_a_pod_shows_its_age_and_its_health() {
    let Stack { cluster, .. } = &outage();
    let browser = Browser::start(cluster);
    let green_in = |selector: &str| {
        browser.evaluate(&format!(
            "[...document.querySelectorAll('{selector}, {selector} *')].filter(e => getComputedStyle(e).getPropertyValue('--tone') == getComputedStyle(e).getPropertyValue('--good')).length"
        ))
    };
    for command in ["explain --remote-key prod/db -A", "audit -A"] {
        let file = page(cluster, command);
        browser.open(&format!("{file}?search=billing/postgres"));
        let card = browser.visible(".card").concat();
        assert_has(
            &card,
            &["Secret prod/db has a newer value", "lagging failing payroll-7d9c-c3c3c", "lagging ready invoicer"],
        );
        let labels = browser.visible(".card .badge");
        assert!(!labels.iter().any(|label| label == "synced" || label.ends_with("fresh")), "{labels:?}");
        assert!(green_in(".card:not([hidden])") == 0 && green_in(".card") != 0);

        browser.open(&format!("{file}?search=prod/checkout+db"));
        assert_has(
            &browser.visible(".lane p").concat(),
            &["stale failing checkout-7d9c-a1a1a", "stale ready checkout-7d9c-b2b2b"],
        );
        browser.evaluate("document.querySelectorAll('details').forEach(e => e.open = false)");
        assert_has(&browser.visible("summary").concat(), &["1 pod failing", "2 pods stale"]);

        browser.open(&file);
        browser.screenshot(command.split(' ').next().unwrap());
        let legend = browser.visible("#legend .badge");
        for label in ["failing", "lagging", "has match"] {
            assert!(legend.contains(&label.to_owned()), "{label}");
        }
        let prose = "[...document.querySelectorAll('.fix')].flatMap(e => [...e.childNodes]).filter(n => n.nodeName == '#text').map(n => n.data).join()";
        assert!(!browser.evaluate(prose).to_string().contains("kubectl"));
        assert_has(&browser.visible(".fix code").concat(), &["kubectl annotate externalsecret/postgres -n billing"]);
        assert_fits_a_phone(&browser, &file, "narrow-outage");
    }
    browser.open(&format!("{}?search=billing", page(cluster, "inventory -A --max-age 90d")));
    assert_eq!((count(&browser, "lagging-secret"), green_in(".aged:not([hidden])")), (1, json!(0)));
}

/// Counts what a reader sees, by the labels and the names in the rows, and gives each count that says otherwise.
const WRONG_COUNTS: &str = "(() => {
    const seen = (within, selector) => [...within.querySelectorAll(selector)].filter(e => !e.closest('[hidden]'));
    const labelled = (within, selector, label) => seen(within, selector).filter(e => e.textContent == label);
    const workload = (e) => e.closest('.card').querySelector('b').textContent.split('/')[0] + e.closest('.lane').querySelector('b').textContent;
    const workloads = (within, label) => new Set(labelled(within, '.lane .badge', label).map(workload)).size;
    const wrong = [];
    for (const counter of seen(document, '[data-counts]')) {
        const [name, within] = [counter.dataset.counts, counter.closest('.card, article, body')];
        const label = name.replace('pod-', '').replace('-', ' ');
        const expected =
            name.startsWith('pod-') ? labelled(within, '.lane .badge', label).length :
            ['stale', 'possibly stale', 'failing', 'paired', 'unpaired', 'opted out'].includes(label) ? workloads(within, label) :
            ['error', 'warning', 'note', 'accepted'].includes(name) ? labelled(within, '.row .badge', name).length :
            name == 'lagging-secret' ? labelled(within, '.node .badge, .aged .badge', 'lagging').length :
            name == 'secret' ? seen(within, '.card, .aged').length :
            name == 'consumer' ? seen(within, '.item.lane').length :
            name == 'unchecked' ? seen(within, 'section:last-child .item').length : null;
        if (expected !== null && expected != counter.firstChild.textContent) wrong.push(`${name}: ${counter.textContent}, not ${expected}`);
    }
    return wrong;
})()";

/// Tries each name on the page and each state, and gives the number of filters that it tried.
fn assert_counts_follow_every_filter(browser: &Browser, file: &str) -> usize {
    browser.open(file);
    let tried = browser.evaluate(&format!(
        "(() => {{
            const names = new Set(['', 'stale', 'o', ...document.getElementById('objects').textContent.split(/\\s+/)]);
            const [search, state] = ['search', 'state'].map(id => document.getElementById(id));
            const filters = [...names].map(name => [name, '']).concat([...state.options].flatMap(o => [['', o.value], ['db', o.value]]));
            return filters.map(filter => {{
                [search.value, state.value] = filter;
                window.filter();
                return [filter, {WRONG_COUNTS}];
            }});
        }})()"
    ));
    let tried = tried.as_array().unwrap();
    assert_eq!(Vec::from_iter(tried.iter().filter(|each| each[1] != json!([]))), [&Value::Null; 0]);
    // Before any filter, the counts are those that the program wrote.
    browser.open(file);
    assert_eq!(browser.evaluate(WRONG_COUNTS), json!([]));
    tried.len()
}

pub fn a_filter_chooses_pairs_and_every_row_and_count_follows() {
    let Stack { cluster, .. } = &outage();
    let browser = Browser::start(cluster);
    let commands = ["audit -A", "audit -A --inject on", "inventory -A", "explain --remote-key prod/db -A"];
    let [audit, preview, inventory, explain] = commands.map(|command| page(cluster, command));
    for file in [&audit, &preview, &inventory, &explain] {
        assert!(assert_counts_follow_every_filter(&browser, file) > 30);
    }
    let search = |file: &str, words: &str| drop(browser.open(&format!("{file}?search={words}")));

    // A Secret, a remote key, a workload, a pod and a code all lead to the same pair.
    for words in ["secret/db+shop", "prod/postgres", "shop/checkout", "checkout-7d9c-k2xwp", "stale+shop"] {
        search(&audit, words);
        assert!(count(&browser, "stale") > 0 && count(&browser, "error") > 0, "{words}");
        assert_has(&browser.visible(".fix code").concat(), &["secretwire restart deployment/checkout -n shop"]);
        assert_eq!(browser.visible(".commands"), [""; 0]);
    }
    search(&audit, "teams/redis");
    assert_eq!(["stale", "error", "secret"].map(|name| count(&browser, name)), [0, 0, 1]);
    search(&audit, "search");
    assert_eq!(browser.visible(".card > summary > b"), ["Secret search/index"]);
    search(&preview, "billing/invoicer");
    assert_eq!(["downtime", "afterwards"].map(|name| count(&browser, name)), [1, 1]);
    assert_has(&browser.visible("#impact .line").concat(), &["invoicer", "risks downtime"]);
    browser.screenshot("preview");
    search(&inventory, "prod/db");
    assert_eq!(count(&browser, "secret"), 3);
    search(&inventory, "prod/checkout");
    assert_eq!(browser.visible(".aged > div > b").len(), 2);
    browser.open(&inventory);
    browser.screenshot("inventory");
    assert_fits_a_phone(&browser, &inventory, "narrow-inventory");

    set_width(&browser, 1000, 400);
    search(&audit, "prod/checkout");
    for section in ["unchecked", "accepted", "secrets", "action"] {
        browser.evaluate(&format!("document.querySelector('nav a[href=\"#{section}\"]').click()"));
        let gap = format!(
            "document.querySelector('#{section} h2').getBoundingClientRect().top - document.querySelector('.toolbar').getBoundingClientRect().bottom"
        );
        eventually(section, || (0.0..200.0).contains(&browser.evaluate(&gap).as_f64().unwrap()));
    }
    browser.devtools("Emulation.setEmulatedMedia", json!({"media": "print"}));
    assert_has(&browser.visible("h2, .emptied").concat(), &["AcceptedThe filter hides", "Not checked"]);
}

pub fn each_of_several_clusters_has_its_own_counts_and_an_unread_one_is_never_hidden() {
    let (Stack { cluster: one, .. }, Stack { cluster: two, .. }) = (&outage(), &shop::install(Value::Null));
    two.create(&namespace(NS, "")).ok();
    two.create(&managed_secret(NS, "db")).ok();
    kubelet::let_time_pass();
    shop::deploy(two, &deployment(NS, "checkout", &["db"]), &["f6f6f"]);
    let refused = one.write_kubeconfig("refused", &one.url, "no-such-token");
    let configs = [("one", &one.kubeconfig), ("two", &two.kubeconfig), ("three", &refused)].map(|(name, file)| {
        let mut config: Value = serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
        config["contexts"] = json!([{"name": name, "context": {"cluster": name, "user": name}}]);
        for field in ["/clusters/0/name", "/users/0/name", "/current-context"] {
            *config.pointer_mut(field).unwrap() = json!(name);
        }
        one.dir.write(&format!("{name}.kubeconfig"), config.to_string())
    });
    let [audit, inventory] = ["audit", "inventory"].map(|command| {
        let mut program = secretwire();
        program.env("KUBECONFIG", configs.join(":")).args([command, "--all-contexts", "-A", "-o", "html"]);
        one.dir.write(&format!("{command}.html"), process::run(&mut program, "").out)
    });
    let browser = Browser::start(one);
    for file in [&audit, &inventory] {
        assert_counts_follow_every_filter(&browser, file);
        assert_eq!(
            browser.evaluate(
                "[...document.querySelectorAll('[id]')].filter(e => document.getElementById(e.id) != e).length"
            ),
            0
        );
        browser.open(&format!("{file}?search=shop/checkout"));
        assert_has(&browser.visible("main").concat(), &["three", "ot checked"]);
        assert_fits_a_phone(&browser, file, "narrow-clusters");
    }
    browser.open(&format!("{audit}?search=shop/checkout"));
    assert_eq!(browser.visible("[data-counts=stale] > b"), ["1", "0"]);
    // No Reloader runs in the second, and that finding is about the whole namespace.
    assert_has(&browser.visible("#context-2 .row").concat(), &["no-reloader", "Namespace shop"]);
    browser.screenshot("clusters");
    browser.open(&format!("{inventory}?search=two+shop/db"));
    assert_eq!(browser.visible(".aged > div > b"), ["[two] shop/db"]);
}

pub fn a_held_receipt_shows_all_its_evidence_on_a_phone() {
    let Stack { cluster, .. } = &outage();
    let (browser, file) = (Browser::start(cluster), page(cluster, "wait --remote-key prod/db -A --timeout 0s"));
    browser.open(&file);
    assert_eq!((browser.visible("#verdict .badge"), browser.log("browser")), (vec!["held".to_owned()], vec![]));
    assert_has(&browser.visible("code").concat(), &["kubectl annotate externalsecret/postgres -n billing"]);
    browser.screenshot("receipt");
    assert_fits_a_phone(&browser, &file, "narrow-receipt");
}
