//! `coyard mcp` on the wire: both generations of the protocol, and bad input.

use crate::helpers::Mcp;
use crate::support::{Sandbox, Value, json};

fn stateless(revision: &str, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": revision,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    params
}

#[test]
fn the_handshake_agrees_on_a_revision_without_starting_a_daemon() {
    let sandbox = Sandbox::new();
    for (asked, agreed) in
        [("2025-06-18", "2025-06-18"), ("2025-11-25", "2025-11-25"), ("2026-07-28", "2025-11-25")]
    {
        let mut mcp = Mcp::start(sandbox.coyard(["mcp"]));
        let result =
            mcp.request("initialize", json!({ "protocolVersion": asked, "capabilities": {} }))["result"]
                .take();
        assert_eq!(
            (&result["protocolVersion"], &result["serverInfo"]["name"]),
            (&json!(agreed), &json!("coyard"))
        );
        mcp.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        assert_eq!(mcp.request("ping", json!({}))["result"], json!({}));
        assert!(mcp.tools().iter().any(|tool| tool["name"] == "prime"));
    }
    assert!(!sandbox.home.exists());
}

#[test]
fn stateless_requests_need_no_handshake() {
    let sandbox = Sandbox::new();
    let mut mcp = Mcp::start(sandbox.coyard(["mcp"]));
    let called =
        mcp.request("tools/call", stateless("2026-07-28", json!({ "name": "prime" })))["result"].take();
    assert_eq!((&called["resultType"], &called["isError"]), (&json!("complete"), &json!(false)));
    for method in ["server/discover", "tools/list"] {
        let result = mcp.request(method, stateless("2026-07-28", json!({})))["result"].take();
        assert!(result["ttlMs"].is_u64() && result["cacheScope"] == "private", "{result}");
        assert_eq!(result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "coyard");
    }
    let unsupported = mcp.request("tools/list", stateless("1900-01-01", json!({})))["error"].take();
    assert_eq!(unsupported["code"], -32022);
    assert_eq!(unsupported["data"], json!({ "supported": ["2026-07-28"], "requested": "1900-01-01" }));
    let partial = json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": "2026-07-28" } });
    assert_eq!(mcp.request("tools/list", partial)["error"]["code"], -32602);
}

#[test]
fn bad_input_is_refused_and_the_server_goes_on() {
    let sandbox = Sandbox::new();
    let mut mcp = Mcp::start(sandbox.coyard(["mcp"]));
    for (line, code) in [
        ("{not json", -32700),
        (&"[".repeat(100_000), -32700),
        (&"x".repeat(9 << 20), -32600),
        ("[]", -32600),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, -32600),
        (r#"{"id":1,"method":"ping"}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":1,"method":"resources/list"}"#, -32601),
        (r#"{"jsonrpc":"2.0","id":1,"method":"ping","params":[]}"#, -32602),
        (r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"daemon_stop"}}"#, -32602),
        (r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"prime","arguments":1}}"#, -32602),
    ] {
        mcp.write(line);
        assert_eq!(mcp.read()["error"]["code"], code, "{line:.80}");
    }
    for unanswered in
        ["", "\r", r#"{"jsonrpc":"2.0","id":1,"result":{}}"#, r#"{"method":"notifications/cancelled"}"#]
    {
        mcp.write(unanswered);
    }
    mcp.write("\u{feff}{\"jsonrpc\":\"2.0\",\"id\":\"last\",\"method\":\"ping\"}\r");
    assert_eq!(mcp.read()["id"], "last");
}

#[test]
fn a_call_is_answered_although_the_input_ends_right_behind_it() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "inbox" } });
    sandbox.coyard(["mcp"]).input(call.to_string()).ok().printed("next_cursor");
}

#[test]
fn the_printed_registration_starts_a_server_without_any_environment() {
    let mut sandbox = Sandbox::new();
    sandbox.home = sandbox.root.join("it's a home");
    sandbox.coyard(["send", "operator", "the right daemon"]).ok();
    let line = sandbox.coyard(["mcp", "--print", "claude", "--allow-run"]).ok().stdout();
    let words = sandbox.shell(&format!("claude() {{ printf '%s\\n' \"$@\"; }}; {line}")).ok().stdout();
    let words = words.strip_prefix("mcp\nadd\ncoyard\n").unwrap().lines();
    let mut mcp = Mcp::start(
        sandbox.program("env").args(["-i"]).args(words.filter(|it| !["--env", "--"].contains(it))),
    );
    assert_eq!(mcp.data("inbox", json!({}))["items"][0]["text"], "the right daemon");
    assert!(mcp.tools().iter().any(|tool| tool["name"] == "run"));

    let script = sandbox.coyard(["mcp", "--print", "codex"]).env("API_KEY", "hush").ok().stdout();
    sandbox.shell(&format!("codex() {{ :; }}; {script}")).ok();
    let codex: Value = toml::from_str(&sandbox.read("../.codex/config.toml")).unwrap();
    let server = &codex["mcp_servers"]["coyard"];
    assert_eq!(server["env"]["COYARD_HOME"], json!(sandbox.home));
    assert_eq!(server["default_tools_approval_mode"], "approve");
    assert!(server["env_vars"].as_array().unwrap().contains(&json!("API_KEY")) && !script.contains("hush"));

    let config: Value = serde_json::from_slice(&sandbox.coyard(["mcp", "--print", "json"]).ok().out).unwrap();
    assert_eq!(config["mcpServers"]["coyard"]["env"]["COYARD_HOME"], json!(sandbox.home));
    assert!(
        sandbox.coyard(["mcp", "--print", "instructions"]).data()["text"].to_string().contains("`prime`")
    );
}
