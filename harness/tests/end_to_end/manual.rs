//! Runs the manual's examples, and checks that it leaves out no page, flag or key.

use crate::support::{Project, Run, racehorse_in, repository};

fn read(page: &str) -> String {
    std::fs::read_to_string(repository().join(page)).unwrap()
}

/// Those under docs/.
fn pages() -> Vec<String> {
    let files = std::fs::read_dir(repository().join("docs")).unwrap();
    files.map(|file| format!("docs/{}", file.unwrap().file_name().to_string_lossy())).collect()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    read(page)
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
        .collect()
}

#[test]
fn the_readme_finds_the_race_that_it_shows() {
    let commands = blocks("README.md", "sh").concat();
    let arguments =
        commands.lines().find_map(|line| line.strip_prefix("cargo run -- ")).unwrap().split(" #").next().unwrap();
    let run = Run::of(&mut racehorse_in(repository(), arguments));
    run.exits(1).judges("lost_update::tests::buggy", "race").judges("lost_update::tests::fixed", "pass");
    for line in blocks("README.md", "console")[0]
        .lines()
        .map(str::trim)
        .filter(|line| line.starts_with("shared:") || line.starts_with('|'))
    {
        run.says(line);
    }
}

#[test]
#[ignore = "long"]
fn the_first_race_is_found_and_its_fix_is_confirmed() {
    let source = &blocks("docs/getting-started.md", "rust")[0];
    let project = Project::with_lib(source);
    let run = project.run("--budget 60s");
    let token =
        run.exits(1).judges("ids_rise", "race").says("NEXT").finding("ids_rise", "panic")["replay"].as_str().unwrap();
    let fixed = source
        .replace("let id = NEXT.load(SeqCst);\n    NEXT.store(id + 1, SeqCst);\n    id", "NEXT.fetch_add(1, SeqCst)");
    project
        .write("src/lib.rs", fixed)
        .run(&format!("replay {token} --budget 500ms"))
        .exits(0)
        .says("has changed")
        .never_says("unshared");
}

#[test]
#[ignore = "long"]
fn the_conflict_and_its_pair_are_found() {
    let project = Project::with_lib(&blocks("docs/sharing.md", "rust").join("\n"));
    let run = project.run("--pairs --engine explore --rounds 60");
    run.exits(1).judges("reads_the_level", "conflict").judges("the_default_is_info", "conflict");
    let shown = blocks("docs/sharing.md", "console").concat();
    for line in shown.lines().map(str::trim).filter(|line| line.starts_with('|') || line.starts_with("fix:")) {
        run.says(line);
    }
}

#[test]
#[ignore = "long"]
fn the_stale_load_is_explained() {
    let project = Project::with_lib(&blocks("docs/memory-model.md", "rust")[1]);
    let run = project.run("--engine explore --budget 60s");
    run.exits(1).judges("the_number_arrives", "race");
    let shown = &blocks("docs/memory-model.md", "console")[1];
    for line in shown.lines().map(str::trim).filter(|line| line.starts_with('^') || line.starts_with("fix:")) {
        run.says(line);
    }
}

#[test]
#[ignore = "long"]
fn the_margin_and_the_short_read_are_found() {
    let run = Project::with_lib(&blocks("docs/stalls.md", "rust")[0]).run("--engine explore --rounds 10");
    run.exits(0).says(blocks("docs/stalls.md", "console")[0].trim().split_once("/lib/").unwrap().1);
    let run = Project::with_lib(&blocks("docs/children.md", "rust")[0]).run("--engine explore");
    run.exits(1).judges("a_number_arrives", "race").says("short transfer");
}

#[test]
#[ignore = "long"]
fn the_missed_mutant_is_shown() {
    let run = Project::with_lib(&blocks("docs/mutate.md", "rust")[0]).run("mutate");
    let shown = &blocks("docs/mutate.md", "console")[0];
    shown.lines().map(str::trim).filter(|line| !line.starts_with('$')).for_each(|line| _ = run.exits(0).says(line));
}

#[test]
fn the_readme_lists_every_page() {
    let readme = read("README.md");
    for page in pages() {
        assert!(readme.contains(&format!("]({page}) |")), "the README's table lacks {page}");
    }
}

#[test]
fn every_flag_variable_and_key_is_in_the_manual() {
    let manual: String = pages().iter().map(|page| read(page)).collect();
    let printed = |arguments: &[&str]| {
        let mut command = crate::support::clean_command(crate::support::BINARY, repository());
        String::from_utf8(command.args(arguments).output().unwrap().stdout).unwrap()
    };
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_').map(str::to_owned).collect()
    };
    let mut names = Vec::new();
    for command in ["run", "init", "replay", "keep", "mutate", "merge", "doctor"] {
        let help = words(&printed(&[command, "-h"]));
        names.extend(help.into_iter().filter(|word| word.starts_with("--") || word.starts_with("RACEHORSE_")));
    }
    let schema: serde_json::Value = serde_json::from_str(&printed(&["schema", "suite"])).unwrap();
    for part in schema["$defs"].as_object().unwrap().values().chain([&schema]) {
        names.extend(part["properties"].as_object().into_iter().flat_map(|keys| keys.keys().cloned()));
    }
    let known = words(&manual);
    names.retain(|name| name != "--help" && !known.contains(name));
    assert!(names.is_empty(), "the manual lacks {names:?}");
}

#[test]
fn the_reference_suite_does_what_it_says() {
    let project = Project::with_lib(
        r#"
        mod hooks { #[test] #[ignore] fn nothing_is_live() {} }
        #[cfg(feature = "lru")]
        mod store {
            fn evict(entries: &mut [Option<u8>], length: usize) {
                entries[length - 1] = None;
            }
            #[test] fn evicts_oldest() { evict(&mut [], 1) }
            #[test] fn big_insert() { assert_eq!(std::env::var("CACHE_DIR").unwrap(), "/dev/shm") }
            #[test] fn slow_scan() { unreachable!() }
            #[test] fn changes_path() { unreachable!() }
        }"#,
    );
    project.write("Cargo.toml", project.read("Cargo.toml") + "[features]\nlru = []\n");
    let run = project.write("suites/cache.yaml", &blocks("docs/suites.md", "yaml")[0]).run("--rounds 1");
    run.exits(0).says("6 tests: 2 xfail, 2 skipped, 2 pass");
    assert_eq!(run.report["warnings"], serde_json::json!([]));
}

#[test]
#[ignore = "long"]
fn the_engines_suites_are_valid_and_the_shard_commands_work() {
    let project = Project::with_lib("#[test] fn one() {} #[test] fn two() {}");
    for suite in blocks("docs/engines.md", "yaml") {
        project.write("example.yaml", suite).run("list --suite example.yaml --engine threads").exits(0).says("/one");
    }
    for command in blocks("docs/ci.md", "sh").concat().lines().filter_map(|line| line.strip_prefix("cargo racehorse "))
    {
        project.run(command).exits(0);
    }
    assert!(project.read("racehorse.html").contains("2 tests: 2 pass"));
}

#[test]
fn this_repository_has_the_job_that_init_writes() {
    let project = Project::with_lib("#[test] fn one() {}");
    project.run("init --ci github --path harness").exits(0);
    let job = ".github/workflows/racehorse.yml";
    assert_eq!(std::fs::read_to_string(repository().join(job)).unwrap(), project.read(job));
}

#[test]
#[ignore = "long"]
fn a_crate_with_no_tests_gets_one_that_can_be_kept() {
    let project = Project::with_lib(&blocks("docs/api.md", "rust")[0]);
    let run = project.run("--api");
    run.exits(1).judges("Stack", "race").never_says("--api writes");
    let shown = &blocks("docs/api.md", "console")[0];
    shown.lines().map(str::trim).filter(|line| line.starts_with('|')).for_each(|line| _ = run.says(line));

    let message = run.finding("Stack", "panic")["message"].as_str().unwrap();
    let calls = message.split_once("the calls were:").unwrap().1;
    let kept = String::from_utf8(project.command("generate Stack").output().unwrap().stdout).unwrap();
    let kit = format!("\n[dev-dependencies]\nracehorse-kit = {{ path = {:?} }}\n", repository().join("harness/kit"));
    project.append("Cargo.toml", &kit).write("tests/api.rs", format!("{kept}#[test] fn pasted() {{ {calls} }}"));
    project.run("--engine explore").judges("stack_on_threads", "race").judges("pasted", "race");
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for page in pages().into_iter().chain(["README.md".to_owned()]) {
        let (text, own) = (read(&page), repository().join(&page));
        let prose: String = text.split("```").step_by(2).collect();
        for link in
            prose.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { own.clone() } else { own.with_file_name(file) };
            let has_it = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            assert!(
                target.exists() && (heading.is_empty() || std::fs::read_to_string(target).is_ok_and(has_it)),
                "{page}: {link}"
            );
        }
    }
}
