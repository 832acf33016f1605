//! Repositories, agents and MCP clients for the tests.

use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use crate::support::http::{Response, request};
use crate::support::{Coyard, Running, Sandbox, Value, json, schema};

/// A project that is a git repository, whose one commit holds this `coyard.toml`.
pub fn repository(project_file: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("coyard.toml", project_file);
    std::fs::write(sandbox.root.join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n")
        .unwrap();
    sandbox.shell("git init -qb main && git add . && git commit -qm first").ok();
    sandbox
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).to_owned()
}

/// One field of each item of a page.
pub fn column(page: &Value, field: &str) -> Vec<String> {
    page["items"].as_array().unwrap().iter().map(|item| text(&item[field])).collect()
}

pub fn create_task(sandbox: &Sandbox, title: &str) -> String {
    text(&sandbox.coyard(["task", "create", title]).data()["task_id"])
}

pub const SUBMIT: &str = r#"coyard task submit "$COYARD_TASK_ID" --summary Done --commit"#;

/// Declares providers that are shell scripts, each of which gets its prompt as `$1`.
pub fn declare(sandbox: &Sandbox, providers: &[(&str, &str)]) {
    let table = |(name, script): &(&str, &str)| {
        let argv = json!(["sh", "-ec", script, name, "{prompt}"]);
        format!("[providers.{name}]\ncommand = {argv}\ninteractive = {argv}\n")
    };
    sandbox.settings(&providers.iter().map(table).collect::<String>());
}

pub fn spawn(sandbox: &Sandbox, provider: &str, task: &str) -> Coyard {
    sandbox.coyard(["spawn", provider, "--task", task])
}

/// Imports tasks that have these names as their titles too. Lines of TOML may follow a name.
pub fn import(sandbox: &Sandbox, tasks: &[&str]) {
    let table = |task: &&str| {
        let (name, rest) = task.split_once('\n').unwrap_or((task, ""));
        format!("[[tasks]]\nname = '{name}'\ntitle = '{name}'\n{rest}\n")
    };
    sandbox.coyard(["task", "import", "-"]).input(tasks.iter().map(table).collect::<String>()).ok();
}

/// The document of `task show`.
#[track_caller]
pub fn task(sandbox: &Sandbox, name: &str) -> Value {
    serde_json::from_str(&text(&sandbox.coyard(["task", "show", name]).data()["text"])).unwrap()
}

#[track_caller]
pub fn needs_attention(sandbox: &Sandbox, name: &str, code: &str, words: &str) {
    let attention = task(sandbox, name)["attention"].take();
    assert!(attention["code"] == code && text(&attention["message"]).contains(words), "{name}: {attention}");
}

pub struct Agent<'a> {
    sandbox: &'a Sandbox,
    pub token_file: PathBuf,
    pub token: String,
}

impl<'a> Agent<'a> {
    pub fn add(sandbox: &'a Sandbox, name: &str, role: &str) -> Self {
        let token_file = text(&sandbox.coyard(["agent", "add", name, "--role", role]).data()["token_file"]);
        Self { sandbox, token: std::fs::read_to_string(&token_file).unwrap(), token_file: token_file.into() }
    }

    pub fn coyard<'s>(&self, args: impl IntoIterator<Item = &'s str>) -> Coyard {
        self.sandbox.coyard(args).env("COYARD_TOKEN_FILE", &self.token_file)
    }

    pub fn http(&self, method: &str, target: &str, key: &str, body: &str) -> Response {
        let headers = [("Authorization", &*format!("Bearer {}", self.token)), ("Idempotency-Key", key)];
        Response::of(
            self.sandbox.connect(),
            &request(method, &format!("/api/v1{target}"), &headers, body.as_bytes()),
        )
    }
}

/// A client of `coyard mcp`.
pub struct Mcp {
    pub server: Running,
    last_id: u64,
}

impl Mcp {
    pub fn start(server: Coyard) -> Self {
        Self { server: server.stdin(Stdio::piped()).spawn(), last_id: 0 }
    }

    pub fn write(&mut self, line: impl std::fmt::Display) {
        self.server.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// The next message, whatever it answers.
    pub fn read(&mut self) -> Value {
        serde_json::from_str(&self.server.prints("")).unwrap()
    }

    /// Sends a request without waiting for its reply, and returns its ID.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let (id, reply) = (self.send(method, params), self.read());
        assert_eq!(reply["id"], id, "{reply}");
        reply
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    #[track_caller]
    fn envelope(&mut self, tool: &str, arguments: Value) -> Value {
        let reply = self.request("tools/call", json!({ "name": tool, "arguments": arguments }));
        let (result, words) = (
            &reply["result"],
            tool.replace("give_up", "give-up").split('_').map(str::to_owned).collect::<Vec<_>>(),
        );
        let envelope: Value =
            serde_json::from_str(result["content"][0]["text"].as_str().expect(tool)).unwrap();
        assert_eq!(envelope, result["structuredContent"]);
        assert_eq!(result["isError"], envelope.get("error").is_some());
        if envelope.get("schema_version").is_some() {
            schema::check_cli_reply(&words, &envelope);
        }
        envelope
    }

    #[track_caller]
    pub fn data(&mut self, tool: &str, arguments: Value) -> Value {
        let envelope = self.envelope(tool, arguments);
        envelope.get("data").unwrap_or_else(|| panic!("{tool}: {envelope}")).clone()
    }

    #[track_caller]
    pub fn error(&mut self, tool: &str, arguments: Value) -> Value {
        let envelope = self.envelope(tool, arguments);
        envelope.get("error").unwrap_or_else(|| panic!("{tool}: {envelope}")).clone()
    }

    pub fn tools(&mut self) -> Vec<Value> {
        self.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }
}
