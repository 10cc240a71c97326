//! The receipt of `wait`, in a real browser. The kubelet is a stand-in.

use crate::harness::browser::Browser;
use crate::harness::scene::{Scene, app};
use crate::harness::*;

pub fn the_receipt_stands_alone_and_fits_a_phone() {
    let cluster = &Cluster::start();
    let db = secret("", "db").with(json!({"data": {"password": base64("the-leaked-value")}}));
    Scene::play(cluster, db, &[app("checkout-with-a-rather-long-name")], |scene| {
        let notes = object("v1", "ConfigMap", &scene.ns, "notes").with(json!({"data": {"text": "the-leaked-value"}}));
        cluster.create(&notes).ok();
        let wait = format!("wait db --old-value-file {} -o html", cluster.dir.write("leaked", "the-leaked-value"));
        let browser = Browser::start(cluster);
        let phone = json!({"width": 360, "height": 1900, "deviceScaleFactor": 1, "mobile": true});
        browser.devtools("Emulation.setDeviceMetricsOverride", phone);
        let open = |name: &str, page: String| {
            let file = cluster.dir.write(name, page);
            assert_eq!(browser.open(&file), [format!("file://{file}")]);
            assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 360);
            browser.visible("body").concat()
        };
        let held = open("held.html", scene.run(&format!("{wait} --timeout 0s")).out);
        assert_has(&held, &["Do not revoke yet", "What blocks it", "it is still there"]);

        kubelet::let_time_pass();
        scene.run(&format!("rotate db --from-file password={}", cluster.dir.write("new", "the-second-value")));
        let clear = open("clear.html", scene.run(&format!("{wait} --assume configmap/{}/notes", scene.ns)).ok().out);
        browser.screenshot("receipt");
        assert_has(&browser.visible("header").concat(), &["you may revoke it", "Run by", "admin", "The proof begins"]);
        assert_has(&browser.visible("#holders").concat(), &["read by Deployment", "changed by", "was overruled"]);
        assert_has(&clear, &["Overruled with --assume", "What this does not cover"]);
        assert!(!clear.contains("Assumed") && !clear.contains("-value"), "{clear}");
    });
}
