//! `cargo racehorse doctor`: builds small programs with known bugs, and has each engine find its own.

use crate::error::{Context, Result};
use crate::model::{Engine, Verdict};
use crate::plan::Plan;
use crate::plan::options::{Effort, Filter, Selection};
use crate::source::Toolchain;
use crate::status;
use crate::{cache, text};
use anstyle::AnsiColor;
use std::path::Path;

#[derive(clap::Args)]
pub struct Options {
    /// Try only these engines, and fail if one does not work
    #[arg(long = "engine", value_name = "ENGINES", value_delimiter = ',')]
    engines: Vec<Engine>,
}

const FILES: [(&str, &str); 6] = [
    (
        "rust/Cargo.toml",
        "[package]\nname = \"patient\"\nedition = \"2021\"\n[lib]\npath = \"lib.rs\"\ndoctest = false\n[workspace]\n",
    ),
    ("rust/lib.rs", include_str!("doctor/patient.rs.txt")),
    (
        "loom/Cargo.toml",
        "[package]\nname = \"model\"\nedition = \"2021\"\n[lib]\npath = \"lib.rs\"\ndoctest = false\n[dependencies]\nloom = \"0.7\"\n[workspace]\n",
    ),
    ("loom/lib.rs", include_str!("doctor/model.rs.txt")),
    ("native/suite.yaml", "sources: [{ library: { sources: [patient.c] } }]\n"),
    ("native/patient.c", include_str!("doctor/patient.c")),
];

const REUSE_NEEDS: &str = "each round of `explore` gets a process of its own, which is only slower. \
    Reuse needs Linux 5.9, seccomp, /proc, addresses of 47 bits and, on x86-64, FSGSBASE";

pub fn run(options: &Options) -> Result<u8> {
    let here = std::env::current_dir().cannot("find the working directory")?;
    let toolchain = Toolchain::find(&here, false)?;
    let page = crate::os::processor::page_size() >> 10;
    status::to_stdout(&format!("{} for {}, with pages of {page} KiB\n", toolchain.release(), toolchain.triple));
    let folder = cache::folder(format!("doctor-{}", text::hex_digest(&toolchain.version)))?;
    let _lock = cache::Lock::exclusive(&folder.join("lock"))?;
    FILES.iter().try_for_each(|(name, content)| cache::write(&folder.join(name), content))?;
    status::hush();

    let package =
        |name: &str| Selection { manifest_path: Some(folder.join(name).join("Cargo.toml")), ..Selection::default() };
    let mut patients: Vec<_> = [Engine::Threads, Engine::Explore, Engine::Tsan]
        .map(|engine| (engine.to_string(), engine, package("rust")))
        .into();
    patients.push(("loom".to_owned(), Engine::Loom, package("loom")));
    patients.push((
        "C and C++".to_owned(),
        Engine::Threads,
        Selection { suites: vec![folder.join(Path::new("native/suite.yaml"))], ..Selection::default() },
    ));
    let mut is_usable = true;
    for (name, engine, selection) in
        patients.into_iter().filter(|(_, engine, _)| options.engines.is_empty() || options.engines.contains(engine))
    {
        let fault = toolchain
            .obstacle(engine)
            .or_else(|| examine(engine, &selection).unwrap_or_else(|error| Some(error.to_string())));
        say(&name, fault.as_deref().map_or(Ok("it found a planted bug, and passed its fix"), Err));
        if engine == Engine::Explore && fault.is_none() {
            say(
                "reuse",
                crate::launcher::has_reused_a_process().then_some("many rounds run in one process").ok_or(REUSE_NEEDS),
            );
        }
        is_usable &= fault.is_none() || options.engines.is_empty() && name != "threads";
    }
    Ok(if is_usable { 0 } else { 3 })
}

fn say(name: &str, outcome: std::result::Result<&str, &str>) {
    let (color, word, about) = match outcome {
        Ok(evidence) => (AnsiColor::Green, "works", evidence),
        Err(fault) => (AnsiColor::Red, "does not work", fault),
    };
    let (style, about) = (color.on_default().bold(), text::inert(about).replace('\n', "\n             | "));
    status::to_stdout(&format!("{name:>12} {style}{word}{style:#}: {about}\n"));
}

/// What is wrong, if anything.
fn examine(engine: Engine, selection: &Selection) -> Result<Option<String>> {
    let mut plan = Plan::list(selection, &Effort { engines: vec![engine], ..Effort::default() })?;
    let (selected, _) = plan.select(&Filter { filters: vec![format!("for_{engine}_")], ..Filter::default() });
    plan.build_for(&selected)?;
    let report = crate::dispatch::execute(&plan, &selected, None, |_, _| ());
    let expected = |name: &str| if name.ends_with("buggy") { Verdict::Race } else { Verdict::Pass };
    let wrong = report.tests.iter().find(|test| test.verdict != expected(&test.name));
    let wrong = wrong.map(|test| {
        format!(
            "{} should be `{}`, and is `{}` {}",
            test.name,
            expected(&test.name),
            test.verdict,
            test.reason.clone().unwrap_or_else(|| test.headline())
        )
    });
    Ok(wrong.or_else(|| (report.tests.len() != 2).then(|| "the sample's tests were not found".to_owned())))
}
