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
    cluster.dir.write(&(cluster::unique("page") + ".html"), cluster.run(&format!("{command} -n {NS} -o html")).out)
}

pub fn the_page_makes_no_request_keeps_text_as_text_and_is_filtered_by_keyboard() {
    let Stack { cluster, .. } = &shop::install(Value::Null);
    let markup = "</p></script><img src=\"x.png\" onerror=\"document.title='ran'\"><b id=injected>";
    shop::open(cluster, markup);
    let fetch = json!({"spec": {"data": [{"secretKey": "password", "remoteRef": {"key": markup}}]}});
    cluster.patch(&external_secret(NS, "db"), fetch).ok();
    let browser = Browser::start(cluster);
    for command in ["explain secret/db", "explain deployment/ledger", "audit --inject on", "audit"] {
        let file = page(cluster, command);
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
    let rows = browser.visible(".item");
    assert!(!rows.is_empty() && rows.iter().all(|row| row.contains("mailer") && !row.contains("legacy")), "{rows:?}");
    browser.press(&format!("{}{TAB}{DOWN}", BACKSPACE.repeat(11)));
    let old_data = browser.visible(".item");
    assert!(old_data.len() == 4 && old_data.iter().all(|item| item.contains("stale")), "{old_data:?}");
    assert_has(&browser.visible("#shown")[0], &["Filtered by old data: 4 of"]);
    assert!(!browser.visible(".item .badge").contains(&"fresh".to_owned()));
}

pub fn the_counts_and_commands_follow_the_filter_which_is_kept_in_the_address() {
    let Stack { cluster, .. } = &shop::install(Value::Null);
    cluster.create(&namespace("prod", "")).ok();
    cluster.create(&managed_secret("prod", "own")).ok();
    shop::open(cluster, "restarted on Sundays");
    shop::deploy(cluster, &deployment("prod", "web", &["own"]), &["z1z1z"]);
    let (browser, file) = (Browser::start(cluster), cluster.dir.write("all.html", cluster.run("audit -A -o html").out));
    let tile = |name: &str| browser.visible(&format!("[data-counts={name}] > :first-child")).concat();
    browser.open(&file);
    assert_eq!([tile("stale"), tile("paired"), tile("opted-out")], ["2", "4", "1"]);
    assert_has(&browser.visible(".commands").concat(), &["secretwire restart"]);

    // Every remote key has the word prod in it.
    for query in ["search=prod", "namespace=prod"] {
        browser.open(&format!("{file}?{query}"));
        assert_eq!([tile("stale"), tile("paired"), tile("error")], ["0", "1", "0"], "{query}");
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
    assert_eq!((browser.visible(".item").len() >= 3, browser.log("browser")), (true, vec![]));
    browser.screenshot("inventory");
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
    let (browser, file) = (Browser::start(cluster), page(cluster, "audit"));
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
    browser.devtools(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 400, "height": 1800, "deviceScaleFactor": 1, "mobile": false}),
    );
    browser.open(&file);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.screenshot("narrow");
}
