//! Seeded damage to sound requests. Whatever comes in, the answer is well formed and blames the caller.

use crate::helpers::*;
use crate::listener::Listener;
use crate::support::http::Response;
use crate::support::*;

/// `COYARD_FUZZ_ROUNDS` makes it longer.
fn rounds() -> usize {
    std::env::var("COYARD_FUZZ_ROUNDS").map_or(1000, |value| value.parse().unwrap())
}

fn damage(dice: &mut Dice, sound: &str) -> Vec<u8> {
    const TOKENS: &[&str] = &[
        "\r\n",
        "\n",
        "\r",
        " ",
        ":",
        ";",
        "\0",
        "%",
        "%ff",
        "%00",
        "&",
        "?",
        "/",
        "..",
        "é",
        "\"",
        "\\",
        "\\ud800",
        "{",
        "}",
        "[",
        "]",
        ",",
        "null",
        "-1",
        "0",
        "1e999",
        "18446744073709551615",
        "9223372036854775808",
        "ffffffffffffffff",
        "HTTP/1.0",
        "HTTP/2.0",
        "Content-Length: 1\r\n",
        "Transfer-Encoding: chunked\r\n",
        "Expect: 100-continue\r\n",
    ];
    let mut bytes = sound.as_bytes().to_vec();
    for _ in 0..=dice.below(3) {
        let start = dice.below(bytes.len() + 1);
        let end = bytes.len().min(start + [0, 0, 1, 4, 30][dice.below(5)]);
        let put = match dice.below(5) {
            0 => Vec::new(),
            1 => dice.bytes(2),
            2 => bytes[start..end].repeat(3),
            _ => TOKENS[dice.below(TOKENS.len())].into(),
        };
        bytes.splice(start..end, put);
    }
    bytes
}

#[track_caller]
fn check(request: &[u8], mut replies: &[u8]) {
    let request = String::from_utf8_lossy(request);
    assert!(!replies.is_empty(), "no reply to {request:?}");
    while !replies.is_empty() {
        let reply = Response::read(&mut replies);
        assert!(reply.status < 500, "{request:?} got {}", reply.text());
        if reply.status >= 400 {
            reply.error(reply.status);
        }
    }
}

#[test]
fn damaged_requests() {
    let sandbox = Sandbox::new();
    let id = text(&sandbox.sh(&[], "echo é").data()["operation"]["id"]);
    let mut dice = Dice(1);
    for listener in Listener::both(&sandbox) {
        let body = listener.pause();
        let sound = [
            listener.get("/operations?state=failed,queued&limit=5&label=x"),
            listener.get(&format!("/operations/{id}/logs?offset=1&max_bytes=9&tail=1")),
            listener.get(&format!("/operations/{id}/output?format=frames&tail=1")) + &listener.get("/status"),
            listener.get("/events?after=1&limit=2") + &listener.get("/audit?limit=1"),
            listener.post(&format!("Content-Length: {}", body.len())) + &body,
            format!(
                "{}{:x};x=y\r\n{body}\r\n0\r\n\r\n",
                listener.post("Transfer-Encoding: chunked"),
                body.len()
            ),
        ];
        for sound in sound.iter().cycle().take(rounds()) {
            let request = damage(&mut dice, sound);
            check(&request, &listener.send_last(&request));
        }
    }
    assert!(!sandbox.read("../home/daemon.log").contains("panicked"));
}

#[test]
fn extreme_values_in_every_parameter_and_field() {
    let sandbox = Sandbox::new();
    let id = text(&sandbox.sh(&[], "echo é").data()["operation"]["id"]);
    let [listener, _] = Listener::both(&sandbox);
    let numbers = [
        "",
        "0",
        "-1",
        "9223372036854775807",
        "9223372036854775808",
        "18446744073709551615",
        "1e99",
        "%ff",
        "%00",
    ];
    for (path, methods) in schema::openapi()["paths"].as_object().unwrap() {
        let Some(path) = path.strip_prefix("/api/v1").map(|path| path.replace("{id}", &id)) else { continue };
        let parameters = methods["get"]["parameters"].as_array().into_iter().flatten();
        let names = parameters.filter(|it| it["in"] == "query").map(|it| text(&it["name"]));
        // A long wait for an operation that has ended is over at once. Any other would not be.
        for name in names.filter(|name| name != "wait" || path.starts_with("/operations/")) {
            let project = if name == "project" {
                String::new()
            } else {
                format!("&project={}", sandbox.project.display())
            };
            for (value, project) in numbers.iter().flat_map(|value| [(value, ""), (value, &project)]) {
                let request = listener.get(&format!("{path}?{name}={value}{project}"));
                check(request.as_bytes(), &listener.send_last(request.as_bytes()));
            }
        }
    }

    // Nothing starts, whatever is accepted.
    sandbox.coyard(["queue", "pause"]).ok();
    let values = [
        json!(null),
        json!(""),
        json!([]),
        json!([""]),
        json!([[255]]),
        json!({}),
        json!(u64::MAX),
        json!("1.8e19"),
        json!("é".repeat(5000)),
    ];
    for (kind, schema) in schema::requests() {
        let fields = schema["properties"].as_object().cloned().unwrap_or_default();
        let required = schema["required"].as_array().into_iter().flatten().map(text);
        let sound = Value::from_iter(required.map(|field| {
            let word = if field == "operation_id" { &id } else { "true" };
            let value = if fields[&field]["type"] == "array" { json!([word]) } else { json!(word) };
            (field, value)
        }));
        for (field, value) in fields.keys().flat_map(|field| values.iter().map(move |value| (field, value))) {
            let mut request = sound.clone();
            request[field] = value.clone();
            let reply = sandbox.post("", &fresh_id(), &kind, request);
            assert!(reply.status < 500, "{kind} with {field} = {value} got {}", reply.text());
        }
    }
    sandbox.coyard(["status"]).ok();
    sandbox.coyard(["op", "list"]).ok();
}

#[test]
fn damaged_mcp_messages() {
    let sound = [
        r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}"#,
        r#"{"jsonrpc":"2.0","id":"é","method":"ping"}"#,
        r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"op_show","arguments":{"operation_id":"last"}}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}"#,
    ];
    let (mut dice, mut input) = (Dice(1), Vec::new());
    let giants = ["[".repeat(100_000), "x".repeat(20 << 20)].map(String::into_bytes);
    let lines: Vec<_> = sound.iter().cycle().take(rounds()).map(|sound| damage(&mut dice, sound)).collect();
    // Each is followed by a sound request, whose reply shows that the framing has held.
    for (number, line) in lines.iter().chain(&giants).enumerate() {
        let ping = json!({ "jsonrpc": "2.0", "id": format!("ping {number}"), "method": "ping" });
        input.extend([line, &b"\n"[..], ping.to_string().as_bytes(), b"\n"].concat());
    }
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let output = sandbox.coyard(["mcp"]).input(input).ok();
    let mut pongs = 0;
    for line in output.stdout().lines() {
        let reply: Value = serde_json::from_str(line).unwrap();
        assert!(
            reply["jsonrpc"] == "2.0" && reply["result"].is_object() != reply["error"].is_object(),
            "{reply}"
        );
        pongs += usize::from(reply["id"] == format!("ping {pongs}"));
    }
    assert_eq!((pongs, output.stderr()), (rounds() + giants.len(), String::new()));
}
