//! A keeper owns all that a command starts and prints.

use crate::helpers::*;
use crate::support::*;

#[test]
fn output_that_comes_just_after_the_exit_reaches_the_caller() {
    let sandbox = Sandbox::new();
    let sorted = "mkfifo lines; sort < lines & exec > lines; echo b; echo a";
    assert_eq!(sandbox.sh(&[], sorted).ok().stdout(), "a\nb\n");
    for _ in 0..10 {
        let output = sandbox.sh(&[], "tee log < lines & exec > lines; seq 20000").ok().stdout();
        assert!(output.lines().count() == 20_000 && output == sandbox.read("log"));
    }
}

#[test]
fn a_background_child_lives_and_is_logged_through_restarts_and_a_stop() {
    let sandbox = Sandbox::new();
    let mut latches = ["restart", "stop", "end"].map(|name| sandbox.latch(name));
    let [restart, stop, end] = latches.each_ref().map(Latch::wait);
    let script = format!("({restart}; echo restarted; {stop}; echo stopped; {end}) & echo $PPID > keeper");
    sandbox.sh(&[], &script).ok();
    sandbox.coyard(["daemon", "restart"]).ok();
    latches[0].release();
    latches[1].reached();
    sandbox.coyard(["daemon", "stop"]).ok();
    latches[1].release();
    let keeper = sandbox.process("keeper");
    latches[2].release();
    keeper.await_exit();
    assert_eq!(sandbox.coyard(["logs"]).ok().stdout(), "restarted\nstopped\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_that_has_shed_its_parent_session_environment_and_output_is_gone_before_the_gate_opens() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("escaped");
    sandbox.write("child", format!("echo $$ > pid; {}", latch.wait()));
    let id = sandbox.detach(&[], "(setsid env -i /bin/sh child >/dev/null 2>&1 &); exec sleep 300");
    latch.reached();
    let next = sandbox.detach(&[], &note_if_alive("pid"));
    sandbox.coyard(["op", "cancel", &id]).ok();
    sandbox.coyard(["op", "wait", &next]).ok();
    assert_eq!(sandbox.read("overlap"), "");
}

#[test]
fn a_daemon_that_a_command_starts_is_neither_waited_for_nor_stopped_with_it() {
    let (sandbox, inner) = (Sandbox::new(), Sandbox::new());
    let mut latch = sandbox.latch("started");
    let start = format!("COYARD_HOME='{}' coyard daemon start", inner.home.display());
    let id = sandbox.detach(&[], &format!("{start}; {}", latch.wait()));
    latch.reached();
    let held = inner.hold(&[]);
    sandbox.coyard(["op", "cancel", &id]).ok();
    assert_eq!(sandbox.ended(&id)["state"], "cancelled");
    assert!(inner.is_serving());
    assert_eq!(inner.state(&held.id), "running");
}

#[test]
fn a_keeper_is_used_again_unless_its_tree_lives_on() {
    let sandbox = Sandbox::new();
    let keeper_of = |script: &str| sandbox.sh(&[], &format!("echo $PPID; {script}")).ok().stdout();
    // The first may come before the spare is ready.
    let keepers = [(); 4].map(|()| keeper_of("true"));
    assert_eq!(keepers[2], keepers[3]);
    let mut latch = sandbox.latch("background");
    let occupied = keeper_of(&format!("{} >/dev/null 2>&1 & exec >&- 2>&-", latch.wait()));
    assert_ne!(keeper_of("true"), occupied);
    latch.release();
}

#[test]
fn a_stop_leaves_no_keeper_and_no_status_file() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "true").ok();
    let _held = sandbox.hold(&[]);
    let keepers = sandbox.keepers();
    assert!(!keepers.is_empty());
    sandbox.coyard(["daemon", "stop"]).ok();
    keepers.iter().for_each(Watched::await_exit);
    assert_eq!(sandbox.shell("ls processes").cwd(&sandbox.home).ok().stdout(), "");
}

#[test]
fn cpu_time_and_peak_memory_are_recorded() {
    let sandbox = Sandbox::new();
    let small = sandbox.ended(&sandbox.detach(&[], "true"));
    let large = sandbox.ended(&sandbox.detach(&[], "dd if=/dev/zero of=/dev/null bs=64M count=2"));
    let peak = |operation: &Value| operation["peak_memory_bytes"].as_u64().unwrap() >> 20;
    assert!(peak(&small) < 32 && (64..128).contains(&peak(&large)), "{small} {large}");
    assert_ne!(text(&large["cpu_time"]), "0s");
    assert_eq!(sandbox.coyard(["queue", "pause"]).data()["operation"]["cpu_time"], Value::Null);
}

#[test]
fn a_time_limit_is_enforced_without_a_daemon() {
    let sandbox = Sandbox::new();
    let hook = sandbox.hook("command.after_spawn");
    let id = sandbox.detach(&["--timeout", "300ms"], "exec sleep 300");
    hook.reached().kill();
    sandbox.keepers().iter().for_each(Watched::await_exit);
    assert_eq!(sandbox.outcome(&id)["failure"]["code"], "TIMED_OUT");
}

#[test]
fn an_operation_whose_keeper_dies_is_interrupted_and_its_processes_are_stopped_first() {
    let sandbox = Sandbox::new();
    sandbox.settings("cancel_grace = '100ms'");
    let mut latch = sandbox.latch("stubborn");
    let script = format!("echo x >> ran; test -e pid && exit; trap '' TERM; echo $$ > pid; {}", latch.wait());
    let id = sandbox.detach(&[], &script);
    let next = sandbox.detach(&[], &note_if_alive("pid"));
    latch.reached();
    sandbox.kill_keepers();
    sandbox.coyard(["op", "wait", &next]).ok();
    let operation = sandbox.operation(&id);
    assert_eq!(operation["failure"]["code"], "DAEMON_RESTARTED");
    assert_eq!(
        (text(&operation["steps"][0]["state"]), sandbox.read("overlap")),
        ("interrupted".into(), "".into())
    );
    mentions(&sandbox.coyard(["op", "retry", &id]).error(5), "--rerun");
    sandbox.coyard(["op", "retry", "--rerun", &id]).ok();
    assert_eq!(sandbox.read("ran"), "x\nx\n");
}

#[test]
fn a_keeper_that_is_sent_sigterm_stops_its_tree_and_reports_how_it_ended() {
    let sandbox = Sandbox::new();
    let mut caller = sandbox.sh(&[], "echo $PPID; exec sleep 300").spawn();
    Watched::new(caller.prints("").parse().unwrap()).signal(libc::SIGTERM);
    caller.finish().exits(143);
}

#[test]
fn a_keepers_files_hold_no_environment() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("running");
    sandbox.sh(&["--detach"], &latch.wait()).env("TOKEN", "ultramarine").ok();
    latch.reached();
    let found = sandbox.shell("cat processes/*.status").cwd(&sandbox.home).ok().printed("leader").stdout();
    assert!(!found.contains("ultramarine"));
}

/// As old seccomp profiles do.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn without_pidfds(mut program: Coyard) -> Coyard {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let instruction = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        instruction(BPF_JMP | BPF_JEQ, 1, libc::SYS_pidfd_open as u32),
        instruction(BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        instruction(BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let confine = move || {
        let filter = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // SAFETY: the pointer is to a live program of the stated length.
        let results = unsafe {
            [
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64),
                libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &raw const filter),
            ]
        };
        if results == [0, 0] { Ok(()) } else { Err(std::io::Error::last_os_error()) }
    };
    // SAFETY: it makes nothing but system calls.
    unsafe { std::os::unix::process::CommandExt::pre_exec(&mut program.command, confine) };
    program
}

#[cfg(target_os = "linux")]
#[test]
fn commands_run_and_stop_where_pidfds_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.settings("cancel_grace = '1h'");
    let mut daemon = without_pidfds(sandbox.coyard(["daemon", "serve"])).spawn();
    daemon.says("listening");
    sandbox.sh(&[], "grep Seccomp: /proc/self/status; exit 3").run().exits(3).printed("2");
    let mut caller = sandbox.sh(&[], "sleep 300 & echo $! > pid; echo started; wait").spawn();
    caller.prints("started");
    let child = sandbox.process("pid");
    sandbox.coyard(["op", "cancel", "--all"]).ok();
    caller.finish().said("cancelled");
    assert!(!child.is_alive());
}

#[test]
fn jobs_that_follow_one_another_share_a_few_keepers() {
    let sandbox = Sandbox::new();
    sandbox.settings("max_running = 8");
    let jobs = "echo $PPID >> keepers\n".repeat(100);
    sandbox.coyard(["batch", "--parallel", "--wait", "5m", "-"]).input(jobs).ok();
    let keepers = sandbox.read("keepers");
    let distinct = std::collections::BTreeSet::from_iter(keepers.lines());
    assert!(distinct.len() <= 9, "{distinct:?}");
}
