//! Declaring services and actions, and watching what becomes of them.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::LazyLock;

use crate::support::{Sandbox, Value, Watched};

/// Keeps a service's shell alive until it is stopped.
pub const STAY: &str = "exec sleep 1000";

/// The command that runs `server.c`.
pub static SERVER: LazyLock<String> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("test-server");
    let draft = program.with_extension(std::process::id().to_string());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/project/server.c");
    assert!(std::process::Command::new("cc").arg(source).arg("-o").arg(&draft).status().unwrap().success());
    std::fs::rename(draft, &program).unwrap();
    format!("exec '{}'", program.display())
});

/// A sandbox whose project has this file.
pub fn project(toml: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.declare(toml);
    sandbox
}

/// A service that runs `script`, with `more` keys.
pub fn service(name: &str, script: &str, more: &str) -> String {
    format!("[services.{name}]\nrun = '''\n{script}\n'''\n{more}\n")
}

/// A service that runs `script`, then says that it is ready and stays.
pub fn steady(name: &str, script: &str, more: &str) -> String {
    service(
        name,
        &format!("{script}\necho ready; {STAY}"),
        &format!("ready = {{ output = 'ready' }}\n{more}"),
    )
}

/// The status that the test server on `port` gives for `path`.
pub fn fetch(port: &Value, path: &str) -> u16 {
    let mut stream = TcpStream::connect(("127.0.0.1", port.as_u64().unwrap() as u16)).unwrap();
    stream.write_all(format!("GET /{path} HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply[9..12].parse().unwrap()
}

/// `name:state` for each of an operation's steps.
pub fn steps(operation: &Value) -> Vec<String> {
    let describe =
        |step: &Value| format!("{}:{}", step["name"].as_str().unwrap(), step["state"].as_str().unwrap());
    operation["steps"].as_array().unwrap().iter().map(describe).collect()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

impl Sandbox {
    pub fn declare(&self, toml: &str) {
        self.write("coyard.toml", toml);
    }

    /// One item of `ps`.
    pub fn service(&self, name: &str) -> Value {
        let listed = self.coyard(["ps"]).data();
        listed["items"].as_array().unwrap().iter().find(|item| item["name"] == name).unwrap().clone()
    }

    pub fn process(&self, service: &str) -> Watched {
        Watched::new(self.service(service)["pid"].as_i64().unwrap() as i32)
    }

    /// The process whose PID a script wrote to this file.
    pub fn process_in(&self, file: &str) -> Watched {
        Watched::new(self.read(file).trim().parse().unwrap())
    }

    /// The first time that a service enters `state` after the event numbered `after`.
    pub fn enters(&self, name: &str, state: &str, after: u64) -> Value {
        self.event(|event| {
            event["sequence"].as_u64().unwrap() > after
                && event["type"] == format!("service.{state}")
                && event["payload"]["service"] == name
        })
    }

    /// The number of the latest event.
    pub fn now(&self) -> u64 {
        self.get("/api/v1/events?tail=1").data()["items"][0]["sequence"].as_u64().unwrap()
    }

    /// Runs a command whose operation must not succeed, and returns that operation.
    #[track_caller]
    pub fn unsuccessful(&self, args: &[&str]) -> Value {
        self.coyard(args).error(5)["details"]["operation"].take()
    }

    /// Queues a command's operation, and returns its ID.
    pub fn begin(&self, args: &[&str]) -> String {
        self.coyard(args).args(["--detach"]).ok().stdout().trim().to_owned()
    }
}
