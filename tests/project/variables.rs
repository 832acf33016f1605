//! `env_file` and the `env` tables.

use crate::helpers::{project, steady};

const PRINT: &str = "env_file = '.env'\n[actions.print]\nrun = 'for name in \"$@\"; do eval \"printf \\\"%s|\\\" \\\"\\$$name\\\"\"; done'\n";

#[test]
fn an_env_file_takes_the_forms_that_people_write() {
    let forms = [
        ("A=plain", "plain"),
        ("export B = two words  # a comment", "two words"),
        ("C='single $A \\n # kept'", "single $A \\n # kept"),
        ("D=\"double\\t\\\"$A\\\" \\$A\" # it's a comment", "double\t\"plain\" $A"),
        ("E=\"-----BEGIN-----\n# inside\n\n-----END-----\"", "-----BEGIN-----\n# inside\n\n-----END-----"),
        ("F='one\ntwo'", "one\ntwo"),
        ("G=", ""),
        ("H= # nothing", ""),
        ("\tI=crème#brûlée", "crème#brûlée"),
        ("J=pa$sw0rd$", "pa$sw0rd$"),
        ("K=$THE_CALLER/${THE_CALLER}/${THE_DAEMON:-unset}", "caller/caller/unset"),
        ("L=C:\\Users\\me?a=b", "C:\\Users\\me?a=b"),
        ("M=first\nM=last", "last"),
        ("N=${NOPE:-${NOR:-$A}/x}${A:-${NOPE}y}", "plain/xplain"),
        ("O=${NOPE-unset},${G-unset},${G:-empty}", "unset,,empty"),
        (r#"P="${NOPE:-a\tb \$A \"}""#, "a\tb $A \""),
        (r"Q=${NOPE:-\$A}", "$A"),
        ("THE_CALLER\nexport UNSET # a name alone\nR=${UNSET-unset}", "unset"),
        ("S=${THE_CALLER:?is required}${A:+/$A}${NOPE:+never}${G+/set}", "caller/plain/set"),
        ("T=`it's \"quoted\" $A\nover lines` # a comment", "it's \"quoted\" $A\nover lines"),
        ("U=`not`quoted", "`not`quoted"),
        (r"V='it\'s'", "it's"),
        (r"W='C:\'", r"C:\"),
        ("X: as in YAML", "as in YAML"),
        ("exported=yes", "yes"),
        ("THE_CALLER=file", "caller"),
    ];
    let names = "A B C D E F G H I J K L M N O P Q R S T U V W X exported THE_CALLER".split(' ');
    let clean = format!("{}\n\n# The end, with no newline", forms.map(|(line, _)| line).join("\n\n  # é\n"));
    let sandbox = project(PRINT);
    sandbox.coyard(["daemon", "start"]).env("THE_DAEMON", "daemon").ok();
    for saved in [clean.clone(), format!("\u{feff}{}", clean.replace('\n', "\r\n"))] {
        sandbox.write(".env", saved);
        let printed =
            sandbox.coyard(["do", "print", "--"]).args(names.clone()).env("THE_CALLER", "caller").ok();
        assert_eq!(printed.stdout(), forms.map(|(_, value)| format!("{value}|")).concat());
    }
}

#[test]
fn a_broken_env_file_is_refused_without_being_quoted() {
    let sandbox = project(PRINT);
    sandbox
        .coyard(["do", "print"])
        .run()
        .exits(3)
        .said(".env: `env_file` names this file, which does not exist");
    let doubling = format!("A=hunter2\n{}", "A=$A$A\n".repeat(64));
    let nested = format!("A={}", "${hunter2:-".repeat(50_000));
    let faults: [(&[u8], &str); 12] = [
        (b"A=1\nB=${A:=hunter2}", ".env:2: a reference reads"),
        (b"A=hunter2\nB=${NOPE:?ask for $A}", ".env:2: NOPE is not set: ask for $A"),
        (b"A=hunter2:${COYARD_PORT_DB}", ".env:1: $COYARD_PORT_DB is never set"),
        ("A\u{a0}=hunter2".as_bytes(), "a no-break space"),
        (b"A=\"${B:-hunter2\"\nC=}", ".env:1: a reference reads"),
        (nested.as_bytes(), ".env:1: defaults are nested too deeply"),
        (b"A=1\nhunter2!\nB=2", ".env:2: expected NAME=VALUE"),
        (b"\n\nA=\"hunter2\nB=2", ".env:3: the quote that opens"),
        (b"A='hunter2' more", ".env:1: something follows"),
        (b"A=1\nB=hunter2\xe9", ".env:2: this is not UTF-8"),
        (b"A\0=\x001\0", ".env:1: this holds a NUL"),
        (doubling.as_bytes(), "past the limit"),
    ];
    for (contents, message) in faults {
        sandbox.write(".env", contents);
        for command in [["do", "print"], ["config", "check"]] {
            assert!(!sandbox.coyard(command).run().exits(3).said(message).stderr().contains("hunter2"));
        }
    }
}

#[test]
fn nearer_tables_win_and_can_refer_to_what_surrounds_them() {
    let sandbox = project(
        r#"
        env = { A = "file", B = "file", C = "file", LEVEL = "${LEVEL:-info}", N = 3, RAW = "./bin:$A $$A $${A} $NOPE ${NOPE:-$$A}" }
        [services.db]
        run = "true"
        port = 5433
        [actions.a]
        env = { B = "action", C = "action", URL = "db:${COYARD_PORT_DB}" }
        steps = [{ name = "s", run = 'echo $A $B $C $LEVEL $N $RAW $URL', env = { C = "${C}+step" } }]
        "#,
    );
    let printed = sandbox.coyard(["do", "a"]).env("A", "caller").env("LEVEL", "debug").ok();
    assert_eq!(printed.stdout(), "file action action+step debug 3 ./bin:file $A ${A} $NOPE $A db:5433\n");
}

#[test]
fn secrets_are_read_at_acceptance_and_erased_when_no_longer_needed() {
    let db = steady("db", "echo $TOKEN > service", "");
    let sandbox = project(&format!("env_file = '.env'\n{db}[actions.a]\nrun = 'echo $TOKEN > action'"));
    sandbox.write(".env", "TOKEN=marker-secret");
    sandbox.coyard(["queue", "pause"]).ok();
    let ids = [sandbox.begin(&["do", "a"]), sandbox.begin(&["up"])];
    sandbox.write(".env", "TOKEN=later");
    sandbox.declare("");
    sandbox.coyard(["queue", "resume"]).ok();
    sandbox.coyard(["op", "wait"]).args(ids).ok();
    assert_eq!(sandbox.read("action") + &sandbox.read("service"), "marker-secret\nmarker-secret\n");
    for read in [&["op", "list"][..], &["events"], &["ps"], &["env"], &["logs", "--services"]] {
        assert!(!sandbox.coyard(read).data().to_string().contains("marker-secret"), "{read:?}");
    }
    sandbox.coyard(["down"]).ok();
    sandbox.coyard(["daemon", "stop"]).ok();
    assert!(!sandbox.stores("marker-secret"));
}

#[test]
fn a_retry_with_the_current_environment_reads_the_env_file_again() {
    let sandbox = project("env_file = '.env'\n[actions.a]\nrun = 'test $TOKEN = right'");
    sandbox.write(".env", "TOKEN=wrong");
    let failed = sandbox.unsuccessful(&["do", "a"]);
    sandbox.write(".env", "TOKEN=right");
    let retry = || sandbox.coyard(["op", "retry", failed["id"].as_str().unwrap()]);
    retry().run().exits(1);
    retry().args(["--current-env"]).ok();
}

#[test]
fn variables_of_one_table_can_refer_to_one_another() {
    let table = "[env]\nA = '$Z/${M}/$$Z'\nM = '${M:-m}+${Z}'\nZ = 'z'\n";
    let sandbox = project(&format!("{table}[actions.print]\nrun = 'echo $A'"));
    assert_eq!(sandbox.coyard(["do", "print"]).env("Z", "caller").ok().stdout(), "z/m+z/$Z\n");
    assert_eq!(sandbox.coyard(["do", "print"]).env("M", "caller").ok().stdout(), "z/caller+z/$Z\n");

    sandbox.declare("env = { A = '${A:-$B}', B = '${B:-$A}' }\nactions.print.run = 'echo $A $B'");
    for given in ["A", "B"] {
        assert_eq!(sandbox.coyard(["do", "print"]).env(given, "x").ok().stdout(), "x x\n");
    }
    sandbox.declare("env = { P = 'new:$SAVED', SAVED = '$P' }\nactions.print.run = 'echo $P $SAVED'");
    assert_eq!(sandbox.coyard(["do", "print"]).env("P", "old").ok().stdout(), "new:old old\n");
}

#[test]
fn the_env_file_sees_this_checkouts_ports_and_never_inherited_ones() {
    let db = steady("db", "echo $URL ${COYARD_PORT_OTHER-none} > service", "port = 'auto'");
    let sandbox = project(&format!(
        "env_file = '.env'\n{db}[actions.a]\nrun = 'echo $URL ${{COYARD_PORT_OTHER-none}}'"
    ));
    sandbox.write(".env", "URL=db://localhost:${COYARD_PORT_DB}");
    let run = |args: &[&str]| {
        sandbox.coyard(args).env("COYARD_PORT_DB", "1").env("COYARD_PORT_OTHER", "2").ok().stdout()
    };
    let executed = run(&["exec", "--", "sh", "-c", "echo $URL ${COYARD_PORT_OTHER-none}"]);
    run(&["up"]);
    let expected = format!("db://localhost:{} none\n", sandbox.service("db")["port"]);
    assert_eq!([executed, run(&["do", "a"]), sandbox.read("service")], [(); 3].map(|()| expected.clone()));
    assert!(!run(&["exec", "env"]).contains("COYARD_ENV_FILE"));
}

#[test]
fn exec_takes_no_turn_and_leaves_no_record() {
    let sandbox = project("env.WORD = 'from the file'");
    sandbox.coyard(["queue", "pause"]).ok();
    let inner = sandbox.directory("app/inner");
    let script = "cat; echo $WORD in ${PWD##*/}; exit 9";
    let output =
        sandbox.coyard(["exec", "--", "sh", "-c", script]).cwd(inner).input("input, ").run().exits(9);
    assert_eq!(output.stdout(), "input, from the file in inner\n");
    sandbox.coyard(["exec", "no-such-program"]).run().exits(127).said("command not found");
    sandbox.coyard(["exec", "true"]).error(2);
    assert_eq!(sandbox.coyard(["op", "list"]).data()["items"].as_array().unwrap().len(), 1);
}
