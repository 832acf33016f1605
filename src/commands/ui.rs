//! `ui`.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use crate::commands::args::{args, switch};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run};
use crate::console::say;
use crate::contract::Result;
use crate::contract::browser::{Invitation, Invite};
use crate::contract::shape::Shape;
use crate::platform::{attributes, peer};

pub const COMMANDS: &[Command] = &[Command {
    name: "ui",
    summary: "Watch and control every project in a browser",
    about: "It prints a link to a page on 127.0.0.1, and opens it with the program that BROWSER names, or else the \
            desktop's own. The link works once, within a minute, and signs that browser in for eight hours.\n\n\
            Actions and services started from the page get the environment that this command had.",
    examples: &[
        ("coyard ui", "Open the page"),
        ("coyard ui --print", "Get a link to paste, as over SSH with the port forwarded"),
    ],
    effect: Effect::Reads,
    data: Shape::of::<Invitation>(),
    run: &Run(ui),
}];

args! {
    struct UiArgs {
        print: bool = switch("Only print the link"),
    }
}

fn ui(session: &Session, args: UiArgs) -> Result<Reply> {
    let env = Some(std::env::vars_os().collect());
    let invite = Invite { env, umask: Some(attributes::umask()), project: session.project().ok() };
    let invitation: Invitation = session.client()?.post(Invite::PATH, &invite)?;
    if !session.json && !args.print {
        open(&invitation.url);
    }
    session.reply(&invitation, |screen| screen.line(&invitation.url))
}

/// The browser may run for days, so it gets nothing of this terminal and is not waited for.
fn open(url: &str) {
    let program =
        std::env::var_os("BROWSER").filter(|name| !name.is_empty()).unwrap_or(peer::URL_OPENER.into());
    let mut browser = std::process::Command::new(&program);
    browser.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    if let Err(cause) = browser.spawn() {
        say(format_args!("cannot run {}: {cause}; open this link within a minute", program.display()));
    }
}
