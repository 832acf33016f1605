//! Clients that idle, drip, stall, half-close or vanish hold no one up, and leave nothing behind.

use std::io::{BufReader, Read, Write};
use std::net::Shutdown;
use std::time::Duration;

use crate::helpers::*;
use crate::listener::Listener;
use crate::support::http::Response;
use crate::support::*;

#[test]
fn idle_and_dripping_clients_block_no_one_and_meet_a_deadline() {
    let sandbox = Sandbox::new();
    let listeners = Listener::both(&sandbox);
    let idle: Vec<_> = listeners.iter().flat_map(|listener| (0..50).map(|_| listener.connect())).collect();
    let dripping = listeners.each_ref().map(Listener::connect);
    std::thread::scope(|scope| {
        for mut stream in &dripping {
            scope.spawn(move || {
                let mut head = "GET /".bytes().chain(std::iter::repeat(b'x'));
                head.try_for_each(|byte| {
                    stream.write_all(&[byte]).map(|()| std::thread::sleep(Duration::from_millis(100)))
                })
            });
        }
        sandbox.sh(&[], "true").ok();
        listeners.iter().for_each(|listener| _ = listener.send(listener.get("/status")).data());
        for stream in &dripping {
            let reply = Response::read(&mut BufReader::new(stream));
            stream.shutdown(Shutdown::Both).ok();
            mentions(&reply.error(400), "in time");
        }
    });
    for mut stream in idle {
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_half_closed_client_gets_its_reply_and_a_cut_request_does_nothing() {
    let sandbox = Sandbox::new();
    for (listener, accepted) in Listener::both(&sandbox).iter().zip(0..) {
        let body = listener.pause() + "  ";
        let sized = listener.post(&format!("Content-Length: {}", body.len())) + &body;
        let chunked =
            format!("{}{:x}\r\n{body}\r\n0\r\n\r\n", listener.post("Transfer-Encoding: chunked"), body.len());
        for request in [&sized, &chunked] {
            for missing in 1..body.len() + 20 {
                let reply = listener.send_last(&request.as_bytes()[..request.len() - missing]);
                Response::read(&mut &reply[..]).error(400);
            }
        }
        assert_eq!(sandbox.list(&[]).len(), accepted);
        assert_eq!(Response::read(&mut &listener.send_last(sized.as_bytes())[..]).status, 202);
    }
}

#[test]
fn a_half_closed_client_of_the_socket_can_wait() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold(&[]);
    let mut stream = sandbox.connect();
    write!(stream, "GET /api/v1/operations/{}?wait=60 HTTP/1.1\r\nHost: coyard\r\n\r\n", held.id).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(sandbox.state(&held.id), "running");
    held.latch.release();
    assert_eq!(Response::read(&mut BufReader::new(stream)).data()["operation"]["state"], "succeeded");
}

#[test]
fn clients_that_never_read_hold_up_neither_work_nor_a_stop() {
    let sandbox = Sandbox::new();
    let id = sandbox.detach(&[], "yes | head -n 10000000");
    sandbox.ended(&id);
    let mut stalled = Vec::new();
    for listener in Listener::both(&sandbox) {
        for request in [
            listener.get(&format!("/operations/{id}/output")),
            listener.get(&format!("/operations/{id}/logs")).repeat(40),
        ] {
            let mut stream = listener.connect();
            stream.write_all(request.as_bytes()).and_then(|()| stream.read_exact(&mut [0])).unwrap();
            stalled.push(stream);
        }
    }
    sandbox.sh(&[], "true").ok();
    sandbox.coyard(["daemon", "restart"]).ok();
    assert_eq!(sandbox.list(&[]).len(), 2);
}

#[cfg(target_os = "linux")]
#[test]
fn threads_and_descriptors_go_back_to_where_they_began() {
    let sandbox = Sandbox::new();
    let (listeners, pid) = (Listener::both(&sandbox), sandbox.daemon().pid);
    let held = sandbox.hold_in(&sandbox.directory("other"), &[]);
    let count = |what: &str| std::fs::read_dir(format!("/proc/{pid}/{what}")).unwrap().count();
    let (threads, descriptors) = (count("task"), count("fd"));

    sandbox.coyard(["batch", "--parallel", "-"]).input("echo x; false\n".repeat(100)).ok();
    sandbox.coyard(["op", "wait", "--all"]).run();
    for flags in [&[][..], &["--timeout", "1ms"], &["--after", &held.id, "--parallel", "--wait", "1ms"]] {
        (0..10).for_each(|_| _ = sandbox.sh(flags, "cat").input("lent").run());
    }
    sandbox.coyard(["op", "cancel", "--all"]).ok();
    for listener in &listeners {
        let waits = ["", "/logs", "/output"]
            .map(|what| listener.get(&format!("/operations/{}{what}?wait=3600", held.id)));
        let others = [
            String::new(),
            "GET /".to_owned(),
            listener.post("Content-Length: 9"),
            listener.get("/events?after=999999&wait=3600"),
        ];
        for request in waits.iter().chain(&others).cycle().take(500) {
            listener.connect().write_all(request.as_bytes()).ok();
        }
    }

    // Some of what is made on demand is kept: threads in their pools, connections for reading the database, and a
    // spare keeper with its thread.
    let (spare_threads, spare_descriptors) = (8 + 2 * 4 + 1, 2 * 4 + 2);
    let deadline = std::time::Instant::now() + PATIENCE;
    while count("task") > threads + spare_threads || count("fd") > descriptors + spare_descriptors {
        assert!(
            std::time::Instant::now() < deadline,
            "{threads} and {descriptors} became {:?}",
            ["task", "fd"].map(count)
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}
