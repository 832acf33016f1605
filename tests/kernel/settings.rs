//! The user's settings.

use crate::helpers::*;
use crate::support::*;

#[test]
fn a_fault_is_named_with_its_file_and_line_whether_or_not_a_daemon_runs() {
    let sandbox = Sandbox::new();
    for is_running in [false, true] {
        for (toml, cause) in [
            ("max_runing = 2", "max_running"),
            ("max_running = 0", "config.toml:2"),
            ("max_output = 'lots'", "size"),
            ("cancel_grace = 'soon'", "duration"),
            ("gates = { gpu = 0 }", "slots"),
            ("gates = { gpu = ['0', '0'] }", "distinct"),
            ("this is not TOML", "config.toml:2"),
        ] {
            sandbox.settings(&format!("# mine\n{toml}"));
            let error = sandbox.sh(&[], "true").error(3);
            mentions(&error, cause);
            assert_eq!(error["details"]["line"], 2);
        }
        assert_eq!(sandbox.is_serving(), is_running);
        sandbox.settings("");
        sandbox.sh(&[], "true").ok();
    }
}

#[test]
fn broken_settings_do_not_keep_work_from_being_seen_or_cancelled() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold(&[]);
    sandbox.settings("broken");
    sandbox.coyard(["status"]).ok();
    sandbox.coyard(["op", "cancel", &held.id]).ok();
    assert_eq!(sandbox.ended(&held.id)["state"], "cancelled");
}

#[test]
fn they_are_found_in_order_and_read_as_editors_save_them() {
    for (variables, place) in [("", ".config/coyard"), ("XDG_CONFIG_HOME=$HOME/xdg", "xdg/coyard")] {
        let sandbox = Sandbox::new();
        let toml = "\u{feff}# réglages\r\n\r\n[gates]\r\nGPU = [\"left\"]\r\n";
        std::fs::write(sandbox.directory(place).join("config.toml"), toml).unwrap();
        let script = format!(
            "unset COYARD_CONFIG; {variables} coyard run --gate gpu -- sh -c 'echo $COYARD_SLOT_GPU'"
        );
        assert_eq!(sandbox.shell(&script).ok().stdout(), "left\n");
    }
}

#[test]
fn the_running_limit_counts_every_project() {
    let sandbox = Sandbox::new();
    sandbox.settings("max_running = 2");
    let mut held = ["other", "app"].map(|name| sandbox.hold_in(&sandbox.directory(name), &[]));
    let third = sandbox.detach(&["--parallel"], "true");
    assert_eq!(sandbox.obstacle(&third)["reason"], "running_limit");
    held[0].latch.release();
    sandbox.coyard(["op", "wait", &third]).ok();
}

#[test]
fn more_slots_serve_a_queue_that_is_already_waiting() {
    let sandbox = Sandbox::new();
    let flags = ["--parallel", "--gate", "gpu"];
    let mut first = sandbox.hold(&flags);
    let mut latches = ["second", "third"].map(|name| sandbox.latch(name));
    latches.iter().for_each(|latch| _ = sandbox.detach(&flags, &latch.wait()));
    sandbox.settings("[gates]\ngpu = 2");
    first.latch.release();
    latches.iter_mut().for_each(|latch| _ = latch.reached());
}

#[test]
fn fewer_slots_never_overfill_a_gate() {
    let sandbox = Sandbox::new();
    sandbox.settings("[gates]\ngpu = ['a', 'b']");
    let flags = ["--parallel", "--gate", "gpu"];
    let mut held = [sandbox.hold(&flags), sandbox.hold(&flags)];
    sandbox.settings("[gates]\ngpu = ['c']");
    let next = sandbox.detach(&flags, "true");
    for held in &mut held {
        assert_eq!(sandbox.obstacle(&next)["gate"], "gpu");
        held.latch.release();
        sandbox.ended(&held.id);
    }
    sandbox.coyard(["op", "wait", &next]).ok();
}
