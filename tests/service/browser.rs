//! A real browser that stays open, driven through its DevTools pipe.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use kiln_harness::{Line, Sandbox, program, wait_until};
use serde_json::{Value, json};

const FLAGS: [&str; 9] = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--user-data-dir=browser",
    "--remote-debugging-pipe",
];
/// The browser reads descriptor 3, and writes 4.
const ON_PIPES: &str = "exec \"$0\" \"$@\" 3<&0 4>&1 </dev/null >browser.log 2>&1";

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
}

impl Browser {
    /// Its profile trusts `authority`, a PEM file. Every other check of a certificate stays on.
    pub fn start(sandbox: &Sandbox, authority: &Path) -> Self {
        let pem = fs::read_to_string(authority).unwrap();
        let der: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
        let preferences = json!({ "certificates": { "ca_certificates": [der] } });
        sandbox.write("browser/Default/Preferences", preferences.to_string());

        let line = Line::new("sh").args(["-c", ON_PIPES]).arg(program("chromium")).args(FLAGS);
        let mut command = sandbox.command(&line.env("HOME", sandbox.folder()));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, answers, session: None, calls: 0 };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        browser
    }

    pub fn resize(&mut self, width: u32) {
        let size = json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    pub fn open(&mut self, url: &str) {
        let navigation = self.call("Page.navigate", json!({ "url": url }));
        assert!(navigation["errorText"].is_null(), "{url}: {navigation}");
        wait_until("the page to load", || self.evaluate("document.readyState") == "complete");
    }

    /// What a reader sees of each element that `selector` picks.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.each(selector, "it.innerText")).unwrap()
    }

    /// The first of them.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        let first = self.texts(selector).into_iter().next();
        first.unwrap_or_else(|| panic!("no {selector} in {:?}", self.texts("body")))
    }

    /// A list of what `expression` gives for each element `it`.
    pub fn each(&mut self, selector: &str, expression: &str) -> Value {
        self.evaluate(&format!("[...document.querySelectorAll({selector:?})].map(it => {expression})"))
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        let mut answer =
            self.call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        self.child.stdin.as_ref().unwrap().write_all(format!("{call}\0").as_bytes()).unwrap();
        loop {
            let mut message = Vec::new();
            self.answers.read_until(0, &mut message).unwrap();
            assert_eq!(message.pop(), Some(0), "the browser ended; see browser.log");
            let mut answer: Value = serde_json::from_slice(&message).unwrap();
            if answer["id"] == self.calls {
                assert!(answer["error"].is_null(), "{call}: {answer}");
                return answer["result"].take();
            }
        }
    }
}

impl Drop for Browser {
    /// Waiting closes its pipe, on which it ends with all its processes.
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}
