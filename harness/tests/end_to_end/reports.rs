//! Every report is a view of one result.

use crate::support::{BRIEFLY, EXPLORE, Project, Run, TURNSTILE, assert_holds};
use serde_json::Value;

/// Each test's name, its verdict, whether that fails the gate, and its element in JUnit XML.
pub const EVERY_VERDICT: [(&str, &str, bool, Option<&str>); 10] = [
    ("is_sound", "pass", false, None),
    ("meets_a_copy", "race", true, Some("failure")),
    ("sets_a_variable", "conflict", true, Some("failure")),
    ("always_fails", "broken", true, Some("failure")),
    ("works_once", "unrepeatable", false, None),
    ("is_left_out", "skipped", false, Some("skipped")),
    ("is_excused", "xfail", false, Some("skipped")),
    ("was_fixed", "xpass", false, None),
    ("was_strictly_fixed", "xpass", true, Some("failure")),
    ("has_no_setup", "error", true, Some("error")),
];

pub fn project_of_every_verdict() -> Project {
    let project = Project::with_lib(TURNSTILE);
    project.append(
        "src/lib.rs",
        r#"
        #[test] fn is_sound() {}
        #[test] fn meets_a_copy() { enter() }
        #[test] fn sets_a_variable() {
            let own = format!("{:?}", std::thread::current().id());
            std::env::set_var("OWNER", &own);
            assert!(std::env::var("OWNER").unwrap() == own);
        }
        #[test] fn always_fails() { panic!() }
        #[test] fn works_once() { static RUNS: AtomicUsize = AtomicUsize::new(0); assert_eq!(RUNS.fetch_add(1, SeqCst), 0) }
        #[test] fn is_left_out() {}
        #[test] fn is_excused() { enter() }
        #[test] fn was_fixed() {}
        #[test] fn was_strictly_fixed() {}
        #[test] fn has_no_setup() {}
        #[test] #[ignore] fn failing_hook() { panic!() }
        "#,
    );
    project.write(
        "suites/gate.yaml",
        "skip: [is_left_out]\n\
         xfail: [is_excused, was_fixed, { test: was_strictly_fixed, strict: true }]\n\
         overrides: [{ test: has_no_setup, hooks: { setup: failing_hook } }]\n",
    );
    project
}

/// A run in a GitHub Actions job that asks for every report.
pub struct Views {
    pub run: Run,
    pub junit: String,
    pub html: String,
    pub summary: String,
}

impl Views {
    pub fn of(project: &Project, arguments: &str) -> Self {
        project.write("summary.md", "An earlier step.\n");
        let mut command = project.command(&format!("{arguments} --junit out/junit.xml --html out/page.html"));
        command.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", project.path("summary.md"));
        let run = Run::of(command.env("GITHUB_WORKSPACE", project.path("").canonicalize().unwrap()));
        assert!(run.report.is_object(), "{}", run.printed());
        let [junit, html, summary] = ["out/junit.xml", "out/page.html", "summary.md"].map(|file| project.read(file));
        Self { run, junit, html, summary }
    }

    /// The lines that the runner would obey.
    fn commands(&self) -> Vec<&str> {
        let lines = [&self.run.stdout, &self.run.stderr].into_iter().flat_map(|text| text.split(['\n', '\r']));
        lines.filter(|line| line.trim_start().starts_with("::") || line.contains("##[")).collect()
    }

    fn junit_element(&self, name: &str) -> Option<&'static str> {
        let case =
            self.junit.split("<testcase ").find(|case| case.starts_with(&format!("name=\"{name}\""))).expect(name);
        ["failure", "error", "skipped"].into_iter().find(|element| case.contains(&format!("<{element}")))
    }

    #[track_caller]
    pub fn assert_show(&self, (name, verdict, fails_gate, element): (&str, &str, bool, Option<&str>)) {
        let id = format!("gate/subject/lib/{name}");
        self.run.judges(name, verdict).says(&format!("{verdict:>12} {id} ["));
        assert_eq!(self.run.test(name)["fails_gate"], fails_gate, "{name}");
        assert_eq!(self.junit_element(name), element, "{name}\n{}", self.junit);
        let section = self.html.split("<section ").find(|section| section.contains(&format!("<code>{id}</code>")));
        assert!(section.expect(name).starts_with(&format!("data-verdict=\"{verdict}\"")), "{name}");
        let is_annotated = self.commands().iter().any(|line| line.contains(&format!("title={verdict}%3A {name}::")));
        assert_eq!(is_annotated, fails_gate, "{name}\n{}", self.run.stdout);
        assert_eq!(self.summary.contains(&format!("{verdict}: {id} ")), fails_gate, "{name}\n{}", self.summary);
    }

    #[track_caller]
    pub fn assert_end_with(&self, code: i32, words: &str) {
        for view in [&self.run.exits(code).stdout, &self.html, &self.summary] {
            assert!(view.to_lowercase().contains(words), "`{words}` is not in\n{view}");
        }
    }
}

#[test]
fn all_reports_agree_on_a_run_with_every_verdict() {
    let views = Views::of(&project_of_every_verdict(), EXPLORE);
    EVERY_VERDICT.into_iter().for_each(|expected| views.assert_show(expected));
    views.assert_end_with(1, "gate failed");
    let tally = "10 tests: 1 error, 1 broken, 1 race, 1 conflict, 2 xpass, 1 unrepeatable, 1 xfail, 1 skipped, 1 pass";
    for view in [&views.run.stdout, &views.html, &views.summary] {
        assert!(view.contains(tally), "{view}");
    }
    for count in [r#"tests="10""#, r#"failures="4""#, r#"errors="1""#, r#"skipped="2""#] {
        assert!(
            views.junit.lines().any(|line| line.contains("<testsuite ") && line.contains(count)),
            "{count}\n{}",
            views.junit
        );
    }
    let root = views.junit.lines().find(|line| line.starts_with("<testsuites")).unwrap();
    assert!(!root.contains("skipped="), "Jenkins's schema has no such attribute: {root}");
    assert!(views.summary.starts_with("An earlier step.\n"));
    views.run.says("::error file=src/lib.rs,line=4,title=race%3A meets_a_copy::");

    let replay = views.run.finding("meets_a_copy", "panic")["replay"].as_str().unwrap();
    for view in [&views.run.stdout, &views.junit, &views.html, &views.summary] {
        assert!(view.contains(&format!("cargo racehorse replay {replay}")), "{view}");
    }
}

#[test]
#[ignore = "long"]
fn each_verdict_alone_decides_the_exit_code() {
    let project = project_of_every_verdict();
    for expected @ (name, verdict, fails_gate, _) in EVERY_VERDICT {
        let views = Views::of(&project, &format!("{EXPLORE} --exact {name}"));
        views.assert_show(expected);
        match (verdict, fails_gate) {
            ("skipped", _) => views.assert_end_with(4, "nothing was checked"),
            (_, true) => views.assert_end_with(1, "gate failed"),
            (_, false) => views.assert_end_with(0, "gate passed"),
        }
    }
}

#[test]
fn an_annotation_names_its_file_from_the_root_of_the_checkout() {
    let project = Project::empty();
    project.write("crates/a, b/Cargo.toml", "[package]\nname = \"subject\"\nedition = \"2021\"\n[workspace]\n");
    project.write("crates/a, b/src/lib.rs", "\n#[test] fn fails() { panic!() }");
    for (folder, flags) in
        [("", "--manifest-path 'crates/a, b/Cargo.toml'"), ("crates/a, b", ""), ("crates/a, b/src", "")]
    {
        let mut command = project.command(&format!("{BRIEFLY} {flags}"));
        command.env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", project.path("").canonicalize().unwrap());
        Run::of(command.current_dir(project.path(folder))).says("::error file=crates/a%2C b/src/lib.rs,line=2,");
    }
    project.run(&format!("{BRIEFLY} --manifest-path 'crates/a, b/Cargo.toml'")).exits(1).never_says("::error");
}

#[test]
fn names_messages_and_output_stay_text() {
    let project = Project::with_lib(
        r####"
        const ODD: &str = "<script>alert(1)</script> ]]> &amp; \x1b[2J\0\x07\u{202e}\r::error::forged\n\
                           ::error::forged\n  ::stop-commands::x\n##[error]forged\n```\n# heading\n%0A::warning::forged";
        #[test] fn shouts() {
            std::io::Write::write_all(&mut std::io::stdout(), b"not UTF-8: \xff\xfe\n").unwrap();
            println!("{ODD}");
            panic!("{ODD}");
        }
        "####,
    );
    // A matrix value is the way for any text to get into an id.
    project.write(
        "suites/gate.yaml",
        r#"sources: [{ matrix: { NAME: ["<img src=x>\" [a](b) \e[31m\n::error::forged"] } }]"#,
    );
    let views = Views::of(&project, BRIEFLY);
    let finding = views.run.exits(1).finding("shouts", "panic");
    assert_holds(&finding["message"], "\x1b[2J\0\x07\u{202e}\r::error::forged\n");
    assert_holds(&finding["output"], "not UTF-8: \u{fffd}\u{fffd}");

    let is_active = |character: char| character.is_control() && !"\n\t".contains(character) || character == '\u{202e}';
    for view in [&views.run.printed(), &views.junit, &views.html, &views.summary] {
        assert!(!view.contains(is_active) && view.contains("alert(1)"), "{view:?}");
    }
    for markup in [&views.junit, &views.html] {
        assert!(markup.contains("&lt;script&gt;alert(1)") && markup.contains("&amp;amp;"), "{markup}");
        assert!(["<script>alert", "<img", "]]>"].iter().all(|raw| !markup.contains(raw)), "{markup}");
    }
    let [annotation] = views.commands()[..] else { panic!("{:#?}", views.commands()) };
    assert!(
        annotation.starts_with("::error file=src/lib.rs,line=7,") && annotation.contains("%250A::warning"),
        "{annotation}"
    );
    for line in views.summary.lines().filter(|line| !line.starts_with("    ")) {
        assert!(["<", "](", "```", "# heading"].iter().all(|raw| !line.contains(raw)), "{line}");
    }
}

/// The output of a command whose streams are a terminal.
fn on_a_terminal(command: &mut std::process::Command) -> String {
    use std::io::Read;
    use std::os::fd::FromRawFd;
    use std::ptr::{null, null_mut};
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: both pointers are valid, the other arguments may be null, and the descriptors are new and ours.
    let [mut ours, theirs] = unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), null()), 0);
        [ours, theirs].map(|descriptor| std::fs::File::from_raw_fd(descriptor))
    };
    let mut child = command.env("TERM", "xterm").stdout(theirs.try_clone().unwrap()).stderr(theirs).spawn().unwrap();
    // The command still holds the terminal, and reading ends only once nobody does.
    command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null());
    let mut printed = Vec::new();
    let _ = ours.read_to_end(&mut printed);
    child.wait().unwrap();
    String::from_utf8_lossy(&printed).into_owned()
}

#[test]
fn only_a_terminal_gets_colour_and_no_color_turns_it_off() {
    let project = Project::with_lib("#[test] fn fails() { panic!() }");
    project.run(BRIEFLY).exits(1).never_says("\x1b").never_says("\r");
    let red = "\x1b[31m";
    assert!(on_a_terminal(&mut project.command(BRIEFLY)).contains(red));
    let plain = on_a_terminal(project.command(BRIEFLY).env("NO_COLOR", "1"));
    assert!(plain.contains("gate failed") && !plain.contains(red) && !plain.contains("\x1b[0m"), "{plain:?}");
}

/// A project with one C test that passes and one that fails.
pub fn native_project() -> Project {
    let project = Project::empty();
    project.write("t.c", "int test_good(void) { return 0; }\nint test_bad(void) { return 1; }\n");
    project.write("suites/gate.yaml", "engines: [threads]\nsources: [{ library: { sources: [../t.c] } }]");
    project
}

#[test]
fn output_that_cannot_be_written_exits_3() {
    let project = native_project();
    let full = || std::fs::File::options().write(true).open("/dev/full").unwrap();
    let [good, bad] = ["good", "bad"].map(|test| format!("{BRIEFLY} --suite suites {test}"));
    project.run(&format!("{good} --json good.json")).exits(0);
    let others = ["list --suite suites", "merge good.json", "schema suite", "completions bash", "--help", "--version"];
    for arguments in [&*good, &*bad].into_iter().chain(others) {
        Run::of(project.command(arguments).stdout(full())).exits(3).says("cannot write to standard output: No space");
    }
    Run::of(project.command(&bad).stdout(full())).judges("test_bad", "broken");
    Run::of(project.command(&good).stderr(full())).exits(3);
    Run::of(project.command("--suite absent.yaml").stderr(full())).exits(2);
    for flag in ["--json", "--junit", "--html"] {
        project.run(&format!("{good} {flag} /dev/full")).exits(3).says("cannot write /dev/full");
    }
}

#[test]
fn a_closed_pipe_leaves_the_exit_code_to_the_gate() {
    let project = native_project();
    for (test, code) in [("good", 0), ("bad", 1)] {
        let (_, writer) = std::io::pipe().unwrap();
        let mut command = project.command(&format!("{BRIEFLY} --suite suites {test}"));
        Run::of(command.stdout(writer)).exits(code).never_says("cannot write");
    }
}

#[test]
fn the_schemas_name_the_keys_of_suites_and_reports() {
    let project = project_of_every_verdict();
    let schema =
        |of: &str| serde_json::from_str::<Value>(&project.run(&format!("schema {of}")).exits(0).stdout).unwrap();
    let suite = schema("suite");
    assert_eq!(suite["additionalProperties"], false);
    for key in "version engines threads runs rounds budget timeout pairs sources overrides skip xfail".split(' ') {
        assert!(suite["properties"][key]["description"].is_string(), "{key}");
    }

    let (report, run) = (schema("report"), project.run(EXPLORE));
    let fits = |value: &Value, schema: &Value| {
        value.as_object().unwrap().keys().for_each(|key| assert!(schema["properties"].get(key).is_some(), "{key}"));
        schema["required"]
            .as_array()
            .unwrap()
            .iter()
            .for_each(|key| assert!(value.get(key.as_str().unwrap()).is_some(), "{key}"));
    };
    fits(&run.report, &report);
    for test in run.tests() {
        fits(test, &report["$defs"]["TestResult"]);
        test["findings"].as_array().unwrap().iter().for_each(|finding| fits(finding, &report["$defs"]["Finding"]));
    }
}

#[test]
fn completions_work_outside_any_project() {
    let project = Project::empty();
    for shell in ["bash", "zsh", "fish"] {
        project.run(&format!("completions {shell}")).exits(0).says("partition").says("merge");
    }
    project.write("completions.bash", project.run("completions bash").stdout);
    let script = "source completions.bash; COMP_WORDS=(cargo-racehorse --part); COMP_CWORD=1
                  $(complete -p cargo-racehorse | grep -o '_cargo[^ ]*') cargo-racehorse --part cargo-racehorse
                  echo ${COMPREPLY[@]}";
    let completed = Run::of(crate::support::clean_command("bash", &project.path("")).args(["-c", script]));
    assert_eq!(completed.stdout, "--partition\n", "{}", completed.stderr);
    project.run("completions cmd").exits(2).says("bash");
}
