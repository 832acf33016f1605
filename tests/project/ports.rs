//! Ports: automatic ones, and conflicts.

use std::net::TcpListener;

use crate::helpers::{SERVER, STAY, fetch, project, service, text};

fn web(port: impl std::fmt::Display) -> String {
    service(
        "web",
        &format!("touch started; {}", *SERVER),
        &format!("port = {port}\nready = {{ port = true }}"),
    )
}

#[test]
fn a_port_that_something_else_listens_on_is_a_conflict_not_readiness() {
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = other.local_addr().unwrap().port();
    let sandbox = project(&web(port));
    let failure = sandbox.unsuccessful(&["up"])["failure"].take();
    assert!(
        failure["code"] == "PORT_IN_USE" && text(&failure["message"]).contains(&port.to_string()),
        "{failure}"
    );
    assert!(!sandbox.project.join("started").exists());
    assert_eq!(sandbox.service("web")["state"], "failed");
}

#[test]
fn another_projects_service_has_its_port_even_before_it_listens() {
    let sandbox = project(&service("quiet", STAY, "port = 'auto'"));
    sandbox.coyard(["up"]).ok();
    let other = sandbox.directory("other");
    std::fs::write(other.join("coyard.toml"), web(&sandbox.service("quiet")["port"])).unwrap();
    sandbox.coyard(["up"]).cwd(other).run().exits(5).said("is in use by `quiet` of");
}

#[test]
fn two_worktrees_run_the_same_services_on_different_ports() {
    let sandbox = project(&web("'auto'"));
    let commit = "git -c user.name=t -c user.email=t@example.invalid commit -qm first";
    sandbox.shell(&format!("git init -q && git add . && {commit} && git worktree add -q ../second")).ok();
    sandbox.write("only-here", "");
    let second = sandbox.root.join("second");
    let up = |directory| sandbox.coyard(["up"]).cwd(directory).data()["services"][0]["port"].take();
    let ports = [up(&sandbox.project), up(&second)];
    assert_eq!(ports.each_ref().map(|port| fetch(port, "only-here")), [200, 503]);
    sandbox.coyard(["down"]).cwd(&second).ok();
    assert_eq!(fetch(&ports[0], "only-here"), 200);
}

#[test]
fn an_automatic_port_is_known_beforehand_and_stays() {
    let sandbox = project(&(web("'auto'") + "[actions.port]\nrun = 'echo $COYARD_PORT_WEB'"));
    let foreseen = sandbox.shell(r#"eval "$(coyard env)"; sh -c 'echo $COYARD_PORT_WEB'"#).ok().stdout();
    assert_eq!(sandbox.coyard(["do", "port"]).ok().stdout(), foreseen);
    for _ in 0..2 {
        let port = sandbox.coyard(["up"]).data()["services"][0]["port"].take();
        assert_eq!(format!("{port}\n"), foreseen);
        // This leaves a closed connection behind on the port.
        assert_eq!(fetch(&port, "started"), 200);
        sandbox.coyard(["daemon", "stop"]).ok();
    }
}

#[test]
fn an_automatic_port_is_not_one_that_is_taken() {
    let sandbox = project(&web("'auto'"));
    let first_choice = sandbox.service("web")["port"].as_u64().unwrap();
    let _other = TcpListener::bind(("127.0.0.1", first_choice as u16)).unwrap();
    assert_ne!(sandbox.coyard(["up"]).data()["services"][0]["port"], first_choice);
}
