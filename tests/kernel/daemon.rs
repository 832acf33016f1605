//! Starting the daemon, and the data directory that it lives in.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;

use crate::helpers::*;
use crate::support::*;

#[test]
fn twenty_first_calls_share_one_daemon() {
    let sandbox = Sandbox::new();
    let callers: Vec<_> = (0..20)
        .map(|_| sandbox.sh(&[], "coyard daemon status | awk '$1 == \"pid\" { print $2 }'").spawn())
        .collect();
    let parents: Vec<_> = callers.into_iter().map(|caller| caller.finish().exits(0).stdout()).collect();
    assert_eq!(parents, vec![format!("{}\n", sandbox.daemon().pid); 20]);
}

#[test]
fn the_daemon_holds_no_descriptor_of_its_starter() {
    let sandbox = Sandbox::new();
    let script = "x=$(coyard run -- echo hi 2>&1 3>&1 9>&1); echo $x";
    assert_eq!(sandbox.shell(script).ok().stdout(), "hi\n");
    sandbox.sh(&[], "for fd in 3 4 5 6 7 8 9; do if (: >&$fd) 2>/dev/null; then exit $fd; fi; done").ok();
}

#[test]
fn a_stale_socket_is_replaced() {
    let sandbox = Sandbox::new();
    sandbox.kill_daemon();
    assert!(sandbox.home.join("coyard.sock").exists() && !sandbox.is_serving());
    sandbox.sh(&[], "true").ok();
}

#[test]
fn start_and_stop_succeed_if_that_state_already_holds() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["daemon", "stop"]).ok();
    sandbox.coyard(["daemon", "status"]).error(7);
    assert!(!sandbox.home.exists());
    let pid = sandbox.daemon().pid;
    assert_eq!(sandbox.daemon().pid, pid);
    let status = sandbox.coyard(["daemon", "status"]).data();
    assert_eq!((&status["pid"], &status["version"]), (&json!(pid), &json!(env!("CARGO_PKG_VERSION"))));
    assert_eq!(status["socket"], json!(sandbox.home.join("coyard.sock")));
    sandbox.coyard(["daemon", "serve"]).run().exits(5).said("already running");
    assert_ne!(sandbox.coyard(["daemon", "restart"]).data()["pid"], pid);
}

#[test]
fn a_shells_job_can_detach_a_daemon() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.coyard(["daemon", "serve", "--detach"]).ok().stdout(),
        "{\"schema_version\":1,\"data\":true}\n"
    );
    assert!(sandbox.is_serving());
}

#[test]
fn the_data_directory_is_found_in_order_and_is_private() {
    let mut sandbox = Sandbox::new();
    for (variables, place) in [("", ".local/state/coyard"), ("XDG_STATE_HOME=$HOME/xdg", "xdg/coyard")] {
        sandbox.home = sandbox.root.join(place);
        sandbox.shell(&format!("unset COYARD_HOME; umask 000; {variables} coyard run -- echo logged")).ok();
        assert!(sandbox.is_serving());
        let mode = |name: &str| fs::metadata(sandbox.home.join(name)).unwrap().mode() & 0o777;
        assert_eq!(mode(""), 0o700);
        assert_eq!(["coyard.sock", "coyard.db", "coyard.db-wal", "coyard.db-shm"].map(mode), [0o600; 4]);
        let open = "find $COYARD_HOME ! -type l \\( -perm -040 -o -perm -004 -o -perm -020 -o -perm -002 \\)";
        assert_eq!(sandbox.shell(open).ok().stdout(), "");
        sandbox.coyard(["daemon", "stop"]).ok();
    }
}

#[test]
fn a_data_directory_with_a_long_path_works() {
    let mut sandbox = Sandbox::new();
    sandbox.home = sandbox.root.join("long".repeat(50));
    sandbox.sh(&[], "cat").input("works").ok().printed("works");
    sandbox.coyard(["daemon", "restart"]).ok();
    assert_eq!(sandbox.list(&[]).len(), 1);
}

#[test]
fn the_directory_that_the_daemon_started_in_can_be_deleted() {
    let sandbox = Sandbox::new();
    let doomed = sandbox.directory("doomed");
    sandbox.coyard(["daemon", "start"]).cwd(&doomed).env("COYARD_HOME", "../home").ok();
    let daemon = sandbox.daemon();
    fs::remove_dir(doomed).unwrap();
    sandbox
        .sh(&[], "coyard daemon status | awk '$1 == \"pid\" { print $2 }'")
        .ok()
        .printed(&daemon.pid.to_string());
}

#[test]
fn a_daemon_whose_data_directory_is_deleted_stops_its_work_and_exits() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon();
    let mut running = sandbox.sh(&[], "echo $$; exec sleep 300").spawn();
    let command = Watched::new(running.prints("").parse().unwrap());
    let mut queued = sandbox.sh(&[], "echo x > ran").spawn();
    queued.says("waiting");
    sandbox.shell("rm -rf $COYARD_HOME").run();
    daemon.await_exit();
    assert!(!command.is_alive());
    assert_ne!(running.finish().status, 0);
    queued.finish().exits(7);
    assert_eq!((sandbox.read("ran").as_str(), sandbox.list(&[]).len()), ("", 0));
}

#[test]
fn a_deleted_socket_loses_no_work_and_makes_no_second_daemon() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("first");
    sandbox.detach(&[], &format!("{}; echo first >> ran", latch.wait()));
    sandbox.detach(&[], "echo second >> ran");
    latch.reached();
    fs::remove_file(sandbox.home.join("coyard.sock")).unwrap();
    let third = sandbox.sh(&[], "echo third >> ran").spawn();
    latch.release();
    third.finish().exits(0);
    assert_eq!(sandbox.read("ran"), "first\nsecond\nthird\n");
}

#[test]
fn a_damaged_or_newer_database_is_refused_and_kept() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "true").ok();
    sandbox.coyard(["daemon", "stop"]).ok();
    let path = sandbox.home.join("coyard.db");
    let sound = fs::read(&path).unwrap();
    sandbox.database().pragma_update(None, "user_version", 9999).unwrap();
    let newer = fs::read(&path).unwrap();
    let cut = |length: usize| sound[..length].to_vec();
    for (contents, status, code) in [
        (newer, 7, "unavailable"),
        (Dice(1).bytes(8192), 1, "corrupt_state"),
        (cut(0), 1, "corrupt_state"),
        (cut(100), 1, "corrupt_state"),
        (cut(4096), 1, "corrupt_state"),
        (cut(sound.len() - 4096), 1, "corrupt_state"),
        (cut(sound.len() - 1), 1, "corrupt_state"),
    ] {
        fs::write(&path, &contents).unwrap();
        let error = sandbox.sh(&[], "true").error(status);
        assert_eq!(error["code"], code);
        mentions(&error, if status == 7 { "upgrade" } else { "coyard.db" });
        assert!(fs::read(&path).unwrap() == contents && !sandbox.is_serving());
    }
    // An idle daemon pads its WAL, and that is no stand-in for missing pages.
    fs::write(&path, cut(sound.len() - 8192)).unwrap();
    fs::write(sandbox.home.join("coyard.db-wal"), vec![0; 256 << 10]).unwrap();
    assert_eq!(sandbox.coyard(["daemon", "start"]).error(1)["code"], "corrupt_state");
    fs::write(&path, sound).unwrap();
    assert_eq!(sandbox.list(&[]).len(), 1);
}

#[test]
fn a_daemon_of_another_version_is_named_with_what_to_do() {
    let sandbox = Sandbox::new();
    let socket = sandbox.directory("home").join("coyard.sock");
    let older = UnixListener::bind(&socket).unwrap();
    for (status, body) in [
        (404, r#"{"schema_version":1,"error":{"code":"not_found","message":"there is no route"}}"#),
        (200, r#"{"schema_version":1,"data":{"of":"another shape"}}"#),
    ] {
        let caller = sandbox.coyard(["status"]).spawn();
        let mut stream = older.accept().unwrap().0;
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        let length = body.len();
        write!(
            stream,
            "HTTP/1.1 {status} \r\nCoyard-Version: 0.0.1\r\nContent-Length: {length}\r\n\r\n{body}"
        )
        .unwrap();
        assert_ne!(caller.finish().said("daemon restart").status, 0);
    }
    fs::remove_file(socket).unwrap();
    assert!(!sandbox.home.join("coyard.db").exists());
}

#[test]
fn a_socket_that_may_not_be_reached_points_to_mcp_and_starts_no_daemon() {
    use std::os::unix::process::CommandExt;
    let sandbox = Sandbox::new();
    let (daemon, socket) = (sandbox.daemon(), sandbox.home.join("coyard.sock"));
    let set_mode =
        |path: &std::path::Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    let mut caller = sandbox.coyard(["status"]);
    // No mode stops root, so the call is made as nobody, with a copy that nobody can reach.
    if fs::metadata(&socket).unwrap().uid() == 0 {
        set_mode(&sandbox.root, 0o755);
        sandbox.program("cp").args([BINARY, "../coyard"]).ok();
        caller = sandbox.program(sandbox.root.join("coyard")).args(["status"]);
        caller.command.uid(65534);
    }
    set_mode(&socket, 0);
    let output = caller.run();
    set_mode(&socket, 0o600);
    output.exits(6).said("coyard mcp");
    assert_eq!(sandbox.daemon().pid, daemon.pid);
}

#[test]
fn proxy_variables_have_no_effect() {
    let sandbox = Sandbox::new();
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", proxy.local_addr().unwrap());
    let names = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY"];
    names.iter().fold(sandbox.sh(&[], "true"), |caller, name| caller.env(name, &address)).ok();
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err());
}

#[cfg(target_os = "linux")]
#[test]
fn a_daemon_with_nothing_to_do_never_wakes() {
    use std::time::{Duration, Instant};
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "echo done").ok();
    sandbox.sh(&[], "false").run();
    let _held = sandbox.hold(&[]);
    let mut waiter = sandbox.sh(&[], "true").spawn();
    waiter.says("waiting");
    let threads = format!("/proc/{}/task", sandbox.daemon().pid);
    let switches = || -> Vec<String> {
        let statuses =
            fs::read_dir(&threads).unwrap().flatten().map(|it| fs::read_to_string(it.path().join("status")));
        let statuses: String = statuses.flatten().collect();
        statuses.lines().filter(|line| line.contains("ctxt_switches")).map(str::to_owned).collect()
    };
    // That nothing happens is no event. One whole quiet spell shows it, however long settling down takes.
    let deadline = Instant::now() + PATIENCE;
    loop {
        let before = switches();
        std::thread::sleep(Duration::from_millis(2500));
        if switches() == before {
            break;
        }
        assert!(Instant::now() < deadline, "the daemon keeps waking");
    }
}
