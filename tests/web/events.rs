//! `/ws/v1/events`, on both listeners.

use std::io::{Read, Write};
use std::thread;

use tungstenite::client::IntoClientRequest;
use tungstenite::{Message, WebSocket};

use crate::browser::Browser;
use crate::support::*;

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

struct Subscriber(WebSocket<Box<dyn Stream>>);

/// `None` stands for the Unix socket.
fn listeners(sandbox: &Sandbox) -> [Option<Browser>; 2] {
    [None, Some(Browser::signed_in(sandbox))]
}

impl Subscriber {
    fn new(sandbox: &Sandbox, via: &Option<Browser>, query: &str) -> Self {
        let port = via.as_ref().map_or(80, |browser| browser.port);
        let mut request = format!("ws://127.0.0.1:{port}/ws/v1/events{query}").into_client_request().unwrap();
        let stream: Box<dyn Stream> = match via {
            None => Box::new(sandbox.connect()),
            Some(browser) => {
                request.headers_mut().insert("Origin", browser.origin().parse().unwrap());
                request.headers_mut().insert("Cookie", browser.cookie.parse().unwrap());
                Box::new(browser.connect())
            }
        };
        Self(tungstenite::client(request, stream).unwrap_or_else(|fault| panic!("{fault}")).0)
    }

    /// One that has been greeted, and the head that it was told.
    fn after(sandbox: &Sandbox, via: &Option<Browser>, after: u64) -> (Self, u64) {
        let mut subscriber = Self::new(sandbox, via, &format!("?after={after}"));
        let head = subscriber.system("system.connected");
        (subscriber, head)
    }

    /// `None` once it is disconnected.
    fn next(&mut self) -> Option<Value> {
        match self.0.read() {
            Ok(Message::Text(text)) => Some(serde_json::from_str(&text).unwrap()),
            Err(tungstenite::Error::Io(cause)) if cause.kind() == std::io::ErrorKind::WouldBlock => {
                panic!("the stream is open and silent")
            }
            _ => None,
        }
    }

    #[track_caller]
    fn system(&mut self, kind: &str) -> u64 {
        let message = self.next().unwrap();
        assert!(message["type"] == kind && message.get("sequence").is_none(), "{message}");
        message["payload"]["head"].as_u64().unwrap()
    }

    #[track_caller]
    fn expect(&mut self, sequences: impl IntoIterator<Item = u64>) {
        for sequence in sequences {
            assert_eq!(self.next().unwrap()["sequence"], sequence);
        }
    }

    /// Reads until it is disconnected, with no gap, and returns the last sequence number.
    fn drain(&mut self, mut last: u64) -> u64 {
        while let Some(event) = self.next() {
            last += 1;
            assert_eq!(event["sequence"], last);
        }
        last
    }

    fn close_code(&mut self) -> u16 {
        loop {
            if let Message::Close(frame) = self.0.read().unwrap() {
                return frame.unwrap().code.into();
            }
        }
    }
}

fn head(sandbox: &Sandbox) -> u64 {
    let page = sandbox.get("/api/v1/events?tail=1").data();
    page["next_cursor"].as_str().unwrap().parse().unwrap()
}

/// Journals at least `count` events in one commit, starts nothing, and returns the new head.
fn journal(sandbox: &Sandbox, count: usize) -> u64 {
    let key = format!("after-{:08}", head(sandbox));
    sandbox.post("", "pause-once", "queue.pause", json!({})).data();
    sandbox.post("", &key, "command.batch", json!({ "commands": vec!["true"; count] })).data();
    head(sandbox)
}

/// Every event names its project, so these are large enough for a few thousand to fill any socket's buffers.
fn with_large_events() -> Sandbox {
    let mut sandbox = Sandbox::new();
    // JSON spells each of these bytes with six.
    sandbox.project = sandbox.directory(&vec!["\u{1}".repeat(200); 3].join("/"));
    sandbox
}

#[test]
fn at_most_500_missed_events_are_replayed() {
    let sandbox = Sandbox::new();
    for via in listeners(&sandbox) {
        let end = journal(&sandbox, 501);
        let mut subscribers = Vec::new();
        for missed in [0, 1, 499, 500] {
            let (mut subscriber, head) = Subscriber::after(&sandbox, &via, end - missed);
            assert_eq!(head, end);
            subscriber.expect(end - missed + 1..=end);
            subscribers.push(subscriber);
        }
        for after in [end - 501, end + 1, u64::MAX] {
            let (mut subscriber, _) = Subscriber::after(&sandbox, &via, after);
            assert_eq!(subscriber.system("system.refresh_required"), end);
            subscribers.push(subscriber);
        }
        subscribers.push(Subscriber::new(&sandbox, &via, ""));
        assert_eq!(subscribers.last_mut().unwrap().system("system.connected"), end);

        let later = journal(&sandbox, 1);
        subscribers.iter_mut().for_each(|subscriber| subscriber.expect(end + 1..=later));
    }
}

#[test]
fn an_event_is_the_journals_own_and_is_there_before_it_is_sent() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let (mut subscriber, _) = Subscriber::after(&sandbox, &None, 0);
    let _run = sandbox.coyard(["run", "--", "true"]).spawn();
    for (after, kind) in
        ["operation.queued", "operation.running", "operation.succeeded"].into_iter().enumerate()
    {
        let event = subscriber.next().unwrap();
        assert_eq!(event["type"], kind);
        assert_eq!(sandbox.get(&format!("/api/v1/events?after={after}")).data()["items"][0], event);
    }
}

#[test]
fn what_commits_while_a_subscriber_connects_is_sent_once() {
    let sandbox = Sandbox::new();
    for via in listeners(&sandbox) {
        for point in ["events.subscribed", "events.replaying"] {
            let (start, hook) = (journal(&sandbox, 1), sandbox.hook(point));
            let mut subscriber = thread::scope(|scope| {
                let connecting = scope.spawn(|| Subscriber::after(&sandbox, &via, start - 1).0);
                let paused = hook.reached();
                journal(&sandbox, 3);
                drop(paused);
                connecting.join().unwrap()
            });
            subscriber.expect(start..=journal(&sandbox, 1));
        }
    }
}

#[test]
fn reconnecting_under_load_misses_and_repeats_nothing() {
    let sandbox = Sandbox::new();
    let listeners = listeners(&sandbox);
    thread::scope(|scope| {
        for via in &listeners {
            scope.spawn(|| {
                let mut last = 0;
                while last < 400 {
                    let (mut subscriber, _) = Subscriber::after(&sandbox, via, last);
                    subscriber.expect(last + 1..=last + 5);
                    last += 5;
                }
            });
        }
        // Fewer than can be replayed, however far the subscribers lag.
        while journal(&sandbox, 1) < 400 {}
    });
}

#[test]
fn a_stalled_subscriber_is_disconnected_and_delays_no_one() {
    let sandbox = with_large_events();
    let listeners = listeners(&sandbox);
    let disconnections = sandbox.hook("events.disconnected");
    let mut stalled = listeners.each_ref().map(|via| Subscriber::after(&sandbox, via, 0).0);
    let mut healthy = listeners.each_ref().map(|via| Subscriber::after(&sandbox, via, 0).0);
    // Too few to overflow its backlog, so only the stall can end it.
    let end = flood(&sandbox, &mut healthy, 7);
    stalled.iter().for_each(|_| drop(disconnections.next()));
    for subscriber in &mut stalled {
        assert!(subscriber.drain(0) < end);
    }
    flood(&sandbox, &mut healthy, 1);
}

#[test]
fn a_slow_subscriber_is_disconnected_and_delays_no_one() {
    let sandbox = with_large_events();
    let listeners = listeners(&sandbox);
    let mut slow = listeners.each_ref().map(|via| (Subscriber::after(&sandbox, via, 0).0, Some(0)));
    let mut healthy = listeners.each_ref().map(|via| Subscriber::after(&sandbox, via, 0).0);
    let mut end = 0;
    for _ in 0..20 {
        end = flood(&sandbox, &mut healthy, 1);
        for (subscriber, seen) in &mut slow {
            for _ in 0..50 {
                *seen = seen.and_then(|last: u64| {
                    assert_eq!(subscriber.next()?["sequence"], last + 1);
                    Some(last + 1)
                });
            }
        }
    }
    for ((mut subscriber, seen), via) in slow.into_iter().zip(&listeners) {
        let last = seen.map_or(0, |seen| subscriber.drain(seen));
        assert!(last < end);
        let (mut again, _) = Subscriber::after(&sandbox, via, last);
        assert_eq!(again.system("system.refresh_required"), end);
    }
}

/// Journals 500 events a round, which `healthy` must all get, and returns the new head.
fn flood(sandbox: &Sandbox, healthy: &mut [Subscriber], rounds: usize) -> u64 {
    (0..rounds).fold(head(sandbox), |start, _| {
        let end = journal(sandbox, 500);
        healthy.iter_mut().for_each(|subscriber| subscriber.expect(start + 1..=end));
        end
    })
}

#[test]
fn a_subscriber_is_told_why_the_stream_ends_and_resumes_from_the_next_daemon() {
    let sandbox = Sandbox::new();
    let listeners = listeners(&sandbox);
    let before = journal(&sandbox, 1);
    let subscribers = listeners.each_ref().map(|via| Subscriber::after(&sandbox, via, before).0);
    sandbox.coyard(["daemon", "restart"]).ok();
    assert_eq!(subscribers.map(|mut subscriber| subscriber.close_code()), [1012; 2]);

    let after = journal(&sandbox, 1);
    let mut subscribers = listeners.each_ref().map(|via| Subscriber::after(&sandbox, via, before).0);
    subscribers.iter_mut().for_each(|subscriber| subscriber.expect(before + 1..=after));
    sandbox.coyard(["daemon", "stop"]).ok();
    assert_eq!(subscribers.map(|mut subscriber| subscriber.close_code()), [1001; 2]);
}

#[test]
fn pings_are_answered_and_a_large_message_ends_the_stream() {
    let sandbox = Sandbox::new();
    for via in listeners(&sandbox) {
        let (mut subscriber, _) = Subscriber::after(&sandbox, &via, 0);
        subscriber.0.send(Message::text("ignored")).unwrap();
        subscriber.0.send(Message::Ping("there?".into())).unwrap();
        assert_eq!(subscriber.0.read().unwrap(), Message::Pong("there?".into()));
        subscriber.0.send(Message::text("x".repeat(2000))).unwrap();
        assert!(subscriber.next().is_none());
    }
}

#[test]
fn a_request_that_is_no_subscription_is_told_so() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    assert!(sandbox.get("/ws/v1/events").error(400)["message"].as_str().unwrap().contains("WebSocket"));
    assert_eq!(sandbox.get("/ws/v1/events?after=soon").error(400)["details"]["argument"], "after");
}
