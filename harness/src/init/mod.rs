//! `cargo racehorse init`: a gate that is green today, and turns red for what is new.

mod baseline;
mod census;
mod entries;
mod extras;
mod job;
mod survey;
mod update;

use crate::error::{Error, Result};
use crate::model::OUT_OF_TIME;
use crate::plan::options::{Effort, Filter, Selection};
use crate::plan::{Finder, Plan};
use crate::report::{files, terminal};
use crate::status;
use crate::text::{count, short_path};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Options {
    /// Narrow, add and drop the entries of the existing suites, and keep their comments
    #[arg(long, env = "RACEHORSE_UPDATE", value_parser = clap::builder::BoolishValueParser::new())]
    update: bool,
    /// Also add tests/stress.rs and its entries in Cargo.toml, so that `cargo test` runs the gate
    #[arg(long)]
    stress_test: bool,
    /// Also write a CI job
    #[arg(long, value_name = "SERVICE")]
    ci: Option<job::Service>,
    /// The repository that the CI job and the dev-dependency get racehorse from
    #[arg(long, value_name = "URL", conflicts_with = "path")]
    git: Option<String>,
    /// The commit of that repository [default for the CI job: the one that this racehorse was built from]
    #[arg(long, value_name = "COMMIT", requires = "git")]
    rev: Option<String>,
    /// The folder that they get it from
    #[arg(long, value_name = "PATH")]
    path: Option<String>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    effort: Effort,
}

/// Where the gate goes.
struct Home {
    folder: PathBuf,
    /// Of the workspace, which may have suites too.
    root: PathBuf,
    packages: Vec<String>,
    /// None for a CMake project, which is built in the cache.
    target_directory: Option<PathBuf>,
}

impl Home {
    fn find(finder: &mut Finder, options: &Options) -> Result<Self> {
        if let Some(folder) = finder.cmake_project() {
            if options.stress_test {
                return Err(Error::Usage("--stress-test is for `cargo test`, and this is a CMake project".to_owned()));
            }
            return Ok(Self { root: folder.clone(), folder, packages: Vec::new(), target_directory: None });
        }
        let manifest = finder.manifest()?.ok_or_else(|| {
            Error::Usage(
                "there is no Cargo.toml here or above, and no CMakeLists.txt here; pass --manifest-path".to_owned(),
            )
        })?;
        let workspace = finder.workspace(&manifest)?;
        let packages = finder.picked(&workspace);
        if options.stress_test && packages.len() != 1 {
            return Err(Error::Usage("--stress-test goes into one package; pick it with -p".to_owned()));
        }
        Ok(Self {
            folder: if let [only] = &packages[..] { only.folder() } else { &workspace.root }.to_owned(),
            packages: packages.into_iter().map(|package| package.name).collect(),
            root: workspace.root,
            target_directory: Some(workspace.target_directory),
        })
    }
}

pub fn run(options: &Options) -> Result<()> {
    let selection = &options.selection;
    if options.update {
        if options.stress_test || options.ci.is_some() {
            return Err(Error::Usage("--update only edits suites; give --stress-test or --ci without it".to_owned()));
        }
        return update::run(selection, &options.effort, &options.filter);
    } else if !selection.suites.is_empty() {
        return Err(Error::Usage(
            "`init` writes suites/default.yaml, and reads no suite; leave --suite out, or add --update".to_owned(),
        ));
    } else if !options.filter.filters.is_empty() || !options.filter.skips.is_empty() {
        return Err(Error::Usage("a first suite is for every test; filters go with --update".to_owned()));
    }
    let mut finder = Finder::new(selection);
    let Home { folder: home, root, packages, target_directory } = Home::find(&mut finder, options)?;
    let home = &*home;
    let existing = [home, &root]
        .map(|folder| crate::suite::files_in(&folder.join("suites")))
        .into_iter()
        .collect::<Result<Vec<_>>>()?
        .concat();
    match existing.first() {
        None => write_suite(
            options,
            &home.join("suites/default.yaml"),
            &packages.iter().map(String::as_str).collect::<Vec<_>>(),
        )?,
        Some(suite) if options.stress_test || options.ci.is_some() => status::say("Kept", &short_path(suite)),
        Some(suite) => {
            return Err(Error::Usage(format!(
                "{} exists, and `init` overwrites nothing; `init --update` brings its lists up to date",
                short_path(suite)
            )));
        }
    }
    let supplier = extras::Supplier {
        git: options.git.as_deref(),
        revision: options.rev.as_deref(),
        path: options.path.as_deref(),
    };
    if options.stress_test {
        extras::add_stress_test(home, &supplier)?;
    }
    options.ci.map_or(Ok(()), |service| job::add(service, home, target_directory.as_deref(), &supplier))
}

fn write_suite(options: &Options, path: &Path, packages: &[&str]) -> Result<()> {
    let mut plan = Plan::list(&options.selection, &options.effort)?;
    let (selected, _) = plan.select(&Filter::default());
    let survey = survey::run(&mut plan, &selected)?;
    // As an `error`, it would be skipped for good.
    if let Some(test) = survey.values().find(|test| test.ran_out_of_time && !survey::was_checked(test)) {
        return Err(Error::Setup(format!("no suite was written: {OUT_OF_TIME} before {} had a round", test.result.id)));
    }
    let text = baseline::suite_text(&survey, options, packages);
    let report = crate::dispatch::gather(&plan, survey.into_iter().collect(), None);
    status::to_stdout(&terminal::failures(&report));
    create(path, &text)?;
    let listed = report.tests.iter().filter(|test| test.fails_gate).count();
    status::say(
        "Listed",
        &format!(
            "{} of {}; `cargo racehorse` now fails only for what is new",
            count(listed, "flagged test"),
            report.tests.len()
        ),
    );
    Ok(())
}

/// Leaves an existing file as it is.
fn create(path: &Path, content: &str) -> Result<()> {
    let exists = path.symlink_metadata().is_ok();
    if !exists {
        files::replace(path, |out| out.write_all(content.as_bytes()))?;
    }
    status::say(if exists { "Kept" } else { "Wrote" }, &short_path(path));
    Ok(())
}
