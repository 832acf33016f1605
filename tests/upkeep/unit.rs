//! `daemon unit`, and leaving the daemon's start to an enabled unit. `tests/all` has systemd verify it.

use crate::support::*;

#[test]
fn a_unit_names_only_unusual_places() {
    let sandbox = Sandbox::new();
    let unit =
        |manager| sandbox.coyard(["daemon", "unit", "--program", "/opt/a b/coyard", "--manager", manager]);
    let usual = unit("systemd").env("COYARD_HOME", "").env("COYARD_CONFIG", "").ok();
    assert!(!usual.printed("ExecStart=\"/opt/a b/coyard\" daemon serve").stdout().contains("Environment"));

    let odd = r#"/data/100% <a&"b">"#;
    unit("systemd")
        .env("COYARD_HOME", odd)
        .ok()
        .printed(r#"Environment="COYARD_HOME=/data/100%% <a&\"b\">""#);
    unit("launchd").env("COYARD_HOME", odd).ok().printed(r#"<string>/data/100% &lt;a&amp;"b"&gt;</string>"#);
    unit("systemd").env("COYARD_HOME", "/data\nExecStartPre=/bin/false").error(2);
    assert_eq!(unit("launchd").data()["path"], json!(sandbox.root.join("Library/LaunchAgents/coyard.plist")));
    unit("upstart").error(2);
}

#[cfg(target_os = "linux")]
mod systemd {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    use super::*;

    /// A sandbox with the unit enabled, and a `systemctl` in its project that runs `script`.
    fn managed(script: &str) -> Sandbox {
        let sandbox = Sandbox::new();
        let wants = sandbox.directory(".config/systemd/user/default.target.wants");
        std::fs::write(wants.join("coyard.service"), sandbox.coyard(["daemon", "unit"]).ok().out).unwrap();
        sandbox.write("script", format!("#!/bin/sh\necho \"$@\" >> asked\n{script}\n"));
        sandbox.shell("cp script systemctl; chmod +x systemctl").ok();
        sandbox
    }

    fn start(sandbox: &Sandbox) -> Coyard {
        sandbox.shell("PATH=$PWD:$PATH; coyard --json daemon start")
    }

    #[test]
    fn autostart_asks_the_manager_and_starts_no_rival() {
        let sandbox = managed("read _ < ../ready.latch");
        let mut ready = sandbox.latch("ready");
        let caller = start(&sandbox).spawn();
        ready.reached();

        let notices = sandbox.root.join("notify");
        let manager = UnixDatagram::bind(&notices).unwrap();
        manager.set_read_timeout(Some(PATIENCE)).unwrap();
        let daemon = sandbox.coyard(["daemon", "serve"]).env("NOTIFY_SOCKET", &notices).spawn();
        let mut notice = [0; 7];
        manager.recv(&mut notice).unwrap();
        assert_eq!(&notice, b"READY=1");
        ready.release();

        assert_eq!(caller.finish().exits(0).envelope()["data"]["pid"], daemon.pid());
        assert_eq!(sandbox.read("asked"), "--user start coyard.service\n");
        sandbox.coyard(["daemon", "stop"]).ok();
        daemon.finish().exits(0);
    }

    #[test]
    fn readiness_reaches_an_abstract_socket() {
        let sandbox = Sandbox::new();
        let name = sandbox.root.to_str().unwrap();
        let manager = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
        manager.set_read_timeout(Some(PATIENCE)).unwrap();
        let _daemon = sandbox.coyard(["daemon", "serve"]).env("NOTIFY_SOCKET", format!("@{name}")).spawn();
        let mut notice = [0; 7];
        manager.recv(&mut notice).unwrap();
        assert_eq!(&notice, b"READY=1");
    }

    #[test]
    fn doctor_says_what_a_logout_will_do() {
        let sandbox = managed("exit 1");
        for (answer, verdict) in [("no", "loginctl enable-linger"), ("yes", "goes on after you log out")] {
            sandbox.write("script", format!("#!/bin/sh\necho Linger={answer}\n"));
            sandbox
                .shell("cp script loginctl; chmod +x loginctl; PATH=$PWD:$PATH coyard doctor")
                .ok()
                .printed(verdict);
        }
    }

    #[test]
    fn autostart_manages_without_a_manager_that_fails() {
        let sandbox = managed("exit 1");
        start(&sandbox).ok();
        assert_eq!(sandbox.read("asked"), "--user start coyard.service\n");
    }

    #[test]
    fn a_unit_for_another_data_directory_is_left_alone() {
        let (sandbox, other) = (managed("exit 1"), Sandbox::new());
        start(&sandbox).env("COYARD_HOME", &other.home).ok();
        assert_eq!(sandbox.read("asked"), "");
    }
}
