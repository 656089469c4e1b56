//! What a user is told about a suite that is wrong, or saved in an unusual way.

use crate::suites::{SUITE, project, tests};
use crate::support::{BRIEFLY, Project, Run};

#[test]
#[ignore = "long"]
fn a_bad_suite_is_refused_with_its_file_line_and_likely_fix() {
    let wide_matrix: String = (0..11).map(|name| format!("V{name}: [0, 1], ")).collect();
    let cases = [
        ("version: 1\nthread: 2", 2, "did you mean `threads`"),
        ("sources:\n  - cargo:\n      feature: [lru]", 3, "did you mean `features`"),
        ("xfail:\n  - test: a\n    match: b", 3, "did you mean `matches`"),
        ("xfail:\n  - a\n  - { test: b, kind: dead-lock }", 3, "did you mean `deadlock`"),
        ("xfail:\n  - a\n  - reason: b", 3, "missing key `test`"),
        ("xfail:\n  - test: a\n    until: 01/02/2027", 3, "YEAR-MONTH-DAY"),
        ("xfail:\n  - test: a\n    until: 2027-02-30", 3, "YEAR-MONTH-DAY"),
        ("runs: 2\nengines: [threads, explorer]", 2, "did you mean `explore`"),
        ("runs: 2\nengines: []", 2, "leave `engines` out"),
        ("runs: 2\nthreads: many", 2, "a whole number"),
        ("runs: 2\nthreads: [2]", 2, "a whole number"),
        ("runs: 2\nthreads: 0", 2, "from 1 to 1024"),
        ("runs: 2\nthreads: 100000", 2, "from 1 to 1024"),
        ("runs: 2\ntimeout: 30", 2, "with its unit"),
        ("runs: 2\npairs: yes", 2, "true"),
        ("runs: 2\nversion: 2", 2, "version: 1"),
        ("skip:\n  - a\n  - \"store::[a\"", 3, "not a valid glob"),
        ("skip:\n  - a\n  - *::slow", 3, "in quotes"),
        ("x-a: &a [one]\nx-b: &a [two]\nx-c: &c [three]\nskip: *a", 2, "two anchors are called `&a`"),
        ("runs: 2\nskip: [!odd, a]", 2, "skip"),
        ("skip:\n\t- a", 2, "not tabs"),
        ("skip: [a]\nruns: 2\nskip: [b]", 3, "duplicate key `skip`"),
        ("sources:\n  - env:\n      A: 1\n      A: 2", 4, "duplicate key `A`"),
        ("sources:\n  - cargo:\n      manifest: Cargo.toml", 3, "relative to the suite's file"),
        ("sources:\n  - library:\n      sources: [absent.c]", 3, "`absent.c` does not exist"),
        ("sources:\n  - cargo:\n      package: subjcet", 3, "did you mean `subject`"),
        ("sources:\n  - env: [A=1]", 2, "a map"),
        ("sources:\n  - requires:\n      os: linxu", 3, "did you mean `linux`"),
        ("sources:\n  - matrix:\n      MODE: []", 3, "at least one value"),
        (&format!("sources:\n  - matrix: {{ {wide_matrix} }}"), 2, "more than 1024 combinations"),
        (&format!("runs: 2\nskip: {}", "[".repeat(100_000)), 2, "brackets"),
    ];
    let project = project(&tests("a", ""), "");
    let wrong = cases.iter().filter_map(|(suite, line, fix)| {
        let run = project.write(SUITE, suite).run(BRIEFLY);
        let is_right =
            run.code == Some(2) && run.stderr.contains(&format!("{SUITE}:{line}: ")) && run.stderr.contains(fix);
        (!is_right)
            .then(|| format!("{suite:.80}\nwanted line {line} and \"{fix}\", got {:?}\n{}\n", run.code, run.printed()))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn a_suite_that_is_too_large_or_no_text_is_refused() {
    let project = project("", "");
    project.write(SUITE, "# padding\n".repeat(300_000)).run("").exits(2).says(SUITE).says("at most 2 MiB");
    project.write(SUITE, b"skip: [caf\xe9]").run("").exits(2).says(SUITE).says("not UTF-8");
}

#[test]
fn aliases_that_expand_too_far_are_refused_in_little_memory() {
    let uses = format!("x-1: [{}]", "*a,".repeat(200_000));
    let doubling: String = (1..40).map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let cases = [
        (format!("x-0: &a {}\n{uses}", "x".repeat(200_000)), 2, "over the limit"),
        (format!("x-0: &a 1.{}\n{uses}", "0".repeat(200_000)), 2, "over the limit"),
        (format!("x-0: &a [{}]\n{uses}", "[],".repeat(20_000)), 2, "over the limit"),
        (format!("x-0: &a0 [a]\n{doubling}"), 19, "over the limit"),
        ("runs: 2\nx-0: &a [b, *a]".to_owned(), 2, "inside its own anchor"),
    ];
    let project = project("", "");
    for (suite, line, cause) in cases {
        project.write(SUITE, suite);
        let mut command = crate::support::clean_command("sh", &project.path(""));
        command.args(["-c", "ulimit -v 500000 && exec \"$0\" list --suite suites", crate::support::BINARY]);
        Run::of(&mut command).exits(2).says(&format!("{SUITE}:{line}: ")).says(cause);
    }
}

#[test]
fn an_empty_key_never_widens_an_entry() {
    let project = Project::empty();
    let refused = |suite: &str, line: usize, key: &str| {
        let run = project.write(SUITE, suite).run("--suite suites");
        run.exits(2).says(&format!("{SUITE}:{line}: `{key}` is empty"));
        run
    };
    for key in ["matches", "kind", "at", "until", "with", "resource", "verdict"] {
        for value in ["", "~", "null", "''", "\" \\t\"", "[]", "['']", "{}", "!!str"] {
            refused(&format!("xfail:\n  - a\n  - test: b\n    {key}: {value}\n"), 4, key);
        }
    }
    refused("xfail:\n  - test: a\n    matches: #12 overflow\n", 3, "matches").says("`#` in quotes");
    refused("xfail:\n  test: a\n  kind:\n", 3, "kind");
    refused("x-known: &known { until: }\nxfail:\n  - { <<: *known, test: a }\n", 3, "until");
    refused("skip:\n  - { test: a, with: }\n", 2, "with");
}

#[test]
fn a_suite_reads_the_same_however_it_was_saved() {
    let clean = "skip:\n  - test: a\n    reason: too slow\n  - test: b\n    reason: too slow\n";
    let forms = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        format!("\u{feff}---\n# a comment\n{clean}...\n").replace('\n', "\r\n"),
        "skip:\n  - { test: a, reason: &why too slow }\n  - { test: b, reason: *why }".to_owned(),
        "skip:\n  - &first { test: a, reason: too slow }\n  - { <<: *first, test: b }".to_owned(),
        "x-slow: &slow { reason: too slow }\nskip:\n  - &a { <<: *slow, test: a }\n  - { <<: [*a], test: b }"
            .to_owned(),
    ];
    let project = project(&tests("a b c", ""), clean);
    let listing =
        "gate/subject/lib/a (skipped: too slow)\ngate/subject/lib/b (skipped: too slow)\ngate/subject/lib/c\n";
    for form in [clean.to_owned()].iter().chain(&forms) {
        assert_eq!(project.write(SUITE, form).run("list").exits(0).stdout, listing, "{form:?}");
    }
    project.write(SUITE, "\u{feff}runs: 2\r\n\r\nthread: 2\r\n").run("list").exits(2).says("gate.yaml:3: ");
}
