//! Headless Chromium, through ChromeDriver.

use base64::Engine;

use serde_json::{Value, json};

use super::binaries::command;
use super::process::{Process, free_port};
use super::{Cluster, ROOT};

pub struct Browser {
    _driver: Process,
    session: String,
    agent: ureq::Agent,
}

impl Browser {
    pub fn start(cluster: &Cluster) -> Self {
        let (port, agent) = (free_port(), cluster.agent.clone());
        let mut driver =
            Process::spawn(command("chromedriver").arg(format!("--port={port}")), cluster.dir.file("driver.log"));
        driver.until("ChromeDriver", || agent.get(format!("http://127.0.0.1:{port}/status")).call().is_ok());
        let args = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--window-size=1400,1250",
            &format!("--user-data-dir={}", cluster.dir.file("browser")),
        ];
        let options = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"}});
        let mut browser = Self { _driver: driver, session: format!("http://127.0.0.1:{port}/session"), agent };
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": options}}));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let response = self.agent.post(format!("{}{path}", self.session)).send(body.to_string()).unwrap();
        let (status, bytes) =
            (response.status(), response.into_body().into_with_config().limit(1 << 28).read_to_vec().unwrap());
        assert!(status.is_success(), "{path}: {}", String::from_utf8_lossy(&bytes));
        serde_json::from_slice::<Value>(&bytes).unwrap()["value"].take()
    }

    /// Gives the address of each request that the page made, its own included.
    pub fn open(&self, file: &str) -> Vec<String> {
        self.post("/url", json!({"url": "about:blank"}));
        self.log("performance");
        self.post("/url", json!({"url": format!("file://{file}")}));
        let parse = |line: String| serde_json::from_str::<Value>(&line).unwrap()["message"].take();
        let requests = self
            .log("performance")
            .into_iter()
            .map(parse)
            .filter(|event| event["method"] == "Network.requestWillBeSent");
        let urls = requests.map(|event| event["params"]["request"]["url"].as_str().unwrap().to_owned());
        urls.filter(|url| !url.starts_with("data:")).collect()
    }

    pub fn log(&self, kind: &str) -> Vec<String> {
        let entries = self.post("/se/log", json!({"type": kind}));
        entries.as_array().unwrap().iter().map(|entry| entry["message"].as_str().unwrap().to_owned()).collect()
    }

    /// A command of the DevTools protocol.
    pub fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    /// This works even where the page's own scripts are off.
    pub fn evaluate(&self, expression: &str) -> Value {
        let mut answer = self.devtools("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "{answer}");
        answer["result"]["value"].take()
    }

    /// The text of each element that matches and is not hidden.
    pub fn visible(&self, selector: &str) -> Vec<String> {
        let found = format!(
            "[...document.querySelectorAll({selector:?})].filter(e => e.checkVisibility()).map(e => e.textContent)"
        );
        serde_json::from_value(self.evaluate(&found)).unwrap()
    }

    pub fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|stroke| json!({"type": stroke, "value": key})));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keyboard", "actions": Value::from_iter(strokes)}]}),
        );
    }

    /// Saves it in `target/screenshots`.
    pub fn screenshot(&self, name: &str) {
        let picture = self.devtools("Page.captureScreenshot", json!({}));
        let folder = format!("{ROOT}/target/screenshots");
        std::fs::create_dir_all(&folder).unwrap();
        let bytes = base64::engine::general_purpose::STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
        std::fs::write(format!("{folder}/{name}.png"), bytes).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.agent.delete(&self.session).call();
    }
}
