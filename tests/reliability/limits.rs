//! Each limit, from just under to far over.

use std::io::{BufReader, Write};

use crate::helpers::*;
use crate::listener::Listener;
use crate::support::http::Response;
use crate::support::*;

const MIB: usize = 1 << 20;

/// The reply to a request that never ends, which must therefore be refused while it is still being sent.
fn flood(listener: &Listener, opening: &str, endlessly: &str) -> Response {
    let stream = listener.connect();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let block = endlessly.repeat(MIB / endlessly.len());
            [opening]
                .into_iter()
                .chain(std::iter::repeat(&*block))
                .try_for_each(|it| (&stream).write_all(it.as_bytes()))
        });
        let reply = Response::read(&mut BufReader::new(&stream));
        stream.shutdown(std::net::Shutdown::Both).ok();
        reply
    })
}

#[test]
fn a_head_takes_64_kib() {
    let sandbox = Sandbox::new();
    for listener in Listener::both(&sandbox) {
        let opening = listener.opening("GET", "/status") + "X-Padding: ";
        let head = |size: usize| format!("{opening}{}\r\n\r\n", "x".repeat(size - opening.len() - 4));
        listener.send(head(64 << 10)).data();
        mentions(&listener.send(head((64 << 10) + 1)).error(431), "64 KiB");
        mentions(&flood(&listener, &opening, "x").error(431), "64 KiB");
        mentions(&flood(&listener, "GET /", "x").error(431), "64 KiB");
        mentions(&flood(&listener, &opening, "x\r\nA: ").error(431), "limit");
    }
}

#[test]
fn a_body_takes_4_mib_however_it_is_framed() {
    let sandbox = Sandbox::new();
    for listener in Listener::both(&sandbox) {
        let body = |size: usize| listener.pause() + &" ".repeat(size - listener.pause().len());
        let sized = |size: usize| listener.post(&format!("Content-Length: {size}")) + &body(size);
        let chunking = || listener.post("Transfer-Encoding: chunked");
        let chunked = |size: usize| format!("{}{size:x}\r\n{}\r\n0\r\n\r\n", chunking(), body(size));
        for request in [sized(4 * MIB), chunked(4 * MIB)] {
            listener.send(request).data();
        }
        for reply in [
            listener.send(sized(4 * MIB + 1)),
            listener.send(chunked(4 * MIB + 1)),
            listener.send(listener.post("Content-Length: 99999999999999999999999")),
            flood(&listener, &chunking(), &format!("1000\r\n{}\r\n", " ".repeat(4096))),
            flood(&listener, &(chunking() + "fffffffffff\r\n"), " "),
        ] {
            mentions(&reply.error(413), "4 MiB");
        }
        flood(&listener, &chunking(), "0").error(400);
    }
    mentions(&sandbox.coyard(["batch", "/dev/zero"]).error(2), "4 MiB");
}

#[allow(unsafe_code)]
fn allow_descriptors(count: libc::rlim_t) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each call is given one `rlimit`.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        limit.rlim_cur = limit.rlim_cur.max(count);
        assert_eq!(libc::setrlimit(libc::RLIMIT_NOFILE, &limit), 0, "this test needs {count} descriptors");
    }
}

#[test]
fn callers_that_wait_leave_connections_for_cancelling_status_and_stopping() {
    allow_descriptors(4096);
    let sandbox = Sandbox::new();
    let [socket, loopback] = Listener::both(&sandbox);
    let id = sandbox.detach(&[], "exec sleep 300");
    let queued = sandbox.detach(&[], "true");
    // A connection counts until the daemon has seen it close, so one that is due is tried until it is let in.
    let wait = |listener: &Listener| {
        let deadline = std::time::Instant::now() + PATIENCE;
        loop {
            let mut stream = listener.connect();
            if Response::of(&stream, listener.get("/daemon").as_bytes()).header("Connection").is_none() {
                stream.write_all(listener.get(&format!("/operations/{id}?wait=300")).as_bytes()).unwrap();
                return stream;
            }
            assert!(std::time::Instant::now() < deadline, "a connection under the limit was not kept");
        }
    };
    let mut waiting = Vec::new();
    for (listener, limit) in [(&loopback, 128), (&socket, 1024)] {
        waiting.extend((0..limit).map(|_| wait(listener)));
        for _ in 0..100 {
            let refused = listener.send(listener.get(&format!("/operations/{id}?wait=300")));
            mentions(&refused.error(503), &limit.to_string());
        }
        assert_eq!(listener.send(listener.get("/status")).data()["running"], 1);
    }
    mentions(&sandbox.sh(&[], "true").error(7), "1024");
    assert_eq!(sandbox.coyard(["op", "cancel", &queued]).data()["cancelled"], json!([queued]));
    assert_eq!(sandbox.coyard(["status"]).data()["queued"], 0);
    sandbox.coyard(["daemon", "stop"]).ok();
    let told = Response::read(&mut std::io::BufReader::new(waiting.pop().unwrap()));
    assert_eq!(told.data()["operation"]["state"], "cancelled");
}

#[test]
fn sixty_four_run_at_once_and_more_wait() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["batch", "--parallel", "-"]).input("exec sleep 300\n".repeat(500)).ok();
    let status = sandbox.coyard(["status"]).data();
    assert_eq!((&status["running"], &status["queued"]), (&json!(64), &json!(436)));
    assert_eq!(status["projects"][0]["queued"][0]["waiting_for"]["reason"], "running_limit");
}

#[test]
fn a_batch_far_over_the_queues_limit_is_refused_whole() {
    let sandbox = Sandbox::new();
    mentions(&sandbox.coyard(["batch", "-"]).input(":\n".repeat(300_000)).error(7), "100,000");
    assert!(sandbox.list(&[]).is_empty());
}

#[test]
fn a_project_file_a_description_and_a_message_take_1_mib() {
    let sandbox = Sandbox::new();
    let commit =
        "git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first";
    sandbox.shell(commit).ok();
    sandbox.daemon();
    for (kind, field, mut request) in [
        ("task.create", "description", json!({ "title": "long" })),
        ("message.send", "text", json!({ "to": "operator" })),
    ] {
        let mut post = |size: usize| {
            request[field] = "x".repeat(size).into();
            sandbox.post("", &fresh_id(), kind, request.clone())
        };
        post(MIB).data();
        [MIB + 1, 3 * MIB].into_iter().for_each(|size| mentions(&post(size).error(400), "limit"));
    }

    let file = "[actions.test]\nrun = 'true'\n#";
    let path = sandbox.write("coyard.toml", file.to_owned() + &"x".repeat(MIB - file.len()));
    sandbox.coyard(["do", "test"]).ok();
    for size in [MIB as u64 + 1, 1 << 36] {
        std::fs::File::options().write(true).open(&path).unwrap().set_len(size).unwrap();
        mentions(&sandbox.coyard(["do", "test"]).error(3), "1 MiB");
    }
}
