//! `exec` and `env`: the project's variables, for commands that coyard does not run.

use std::os::unix::process::CommandExt;

use crate::commands::args::{args, rest};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run};
use crate::config::project::ProjectFile;
use crate::config::project::environment::ProjectEnvironment;
use crate::console::say;
use crate::contract::project::{ProjectEnv, ShowEnv};
use crate::contract::request::Nothing;
use crate::contract::shape::Shape;
use crate::contract::{Error, OsText, Result};

pub const COMMANDS: &[Command] = &[
    Command {
        name: "exec",
        summary: "Run a command at once, with the project's variables and ports",
        about: "The command takes coyard's place, in your directory and on your terminal. It gets the ports, the \
                env_file and [env] as an action does. It waits for nothing and leaves no record, so there is no --json.",
        examples: &[
            ("coyard exec -- sh -c 'psql -h localhost -p $COYARD_PORT_DB'", "Open this worktree's database"),
            ("coyard exec -- python manage.py shell", "Use the DATABASE_URL of the env_file"),
        ],
        effect: Effect::Reads,
        data: Shape::of::<Nothing>(),
        run: &Run(exec),
    },
    Command {
        name: "env",
        summary: "Print the ports of the project's services, as variables",
        about: "These are the COYARD_PORT_… variables that actions and services see. Secrets are never printed.",
        examples: &[(
            "eval \"$(coyard env)\"; redis-cli -p $COYARD_PORT_CACHE",
            "Reach this worktree's cache",
        )],
        effect: Effect::Reads,
        data: Shape::of::<ProjectEnv>(),
        run: &Run(|session, ()| {
            session.show(&ShowEnv { project: session.project()? }, |screen, env| {
                env.variables.iter().for_each(|(name, value)| screen.line(format!("export {name}={value}")));
            })
        }),
    },
];

args! {
    struct ExecArgs {
        argv: Vec<OsText> = rest("COMMAND", "The program and its arguments, with no shell").required(),
    }
}

fn exec(session: &Session, ExecArgs { argv }: ExecArgs) -> Result<Reply> {
    if session.json {
        return Err(Error::invalid("`exec` takes no --json: the command owns the terminal").argument("json"));
    }
    let (project, mut caller) = (session.project()?, std::env::vars_os().collect());
    let file = ProjectFile::load_or_procfile(project.path())?;
    let environment = ProjectEnvironment::resolve(&file, project.path(), &mut caller)?;
    let env = environment.apply(&caller, &session.query(&ShowEnv { project })?.variables)?;
    let mut command = std::process::Command::new(argv.first().cloned().unwrap_or_default().0);
    command.args(argv.iter().skip(1).map(|word| &word.0));
    let cause = command.env_clear().envs(env.iter().map(|(name, value)| (&name.0, &value.0))).exec();
    let (status, message) = crate::process::explain_spawn_failure(&argv, &session.cwd()?, &cause);
    say(message);
    Ok(Reply { status: status as u8, ..Reply::default() })
}
