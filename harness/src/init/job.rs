//! The CI job that `init` writes on request.
//!
//! It installs racehorse with `stable`, since `cargo install` obeys a rust-toolchain.toml, which may name too old a Rust.
//! The binary's cache has a key made from the install command, so a new `--rev` needs a new key. GitLab caches nothing
//! outside the project's folder, so there racehorse's cache lies in `.racehorse/`.

use super::create;
use super::extras::Supplier;
use crate::error::Result;
use crate::status;
use crate::suite::quoted;
use crate::text::{hex_digest, shell_command};
use std::path::Path;

/// The commit that this racehorse was built from. Empty if that is not known.
const REVISION: &str = env!("RACEHORSE_REVISION");

/// Only `.pre` and `.post` are in every pipeline, but they cannot be all that it has.
const ANY_PIPELINES_STAGE: &str =
    "  # Every pipeline has this stage, and with no `needs` the job starts at once. Name a stage of your own
  # to have the later ones wait for the gate.
  stage: .post
  needs: []
";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Service {
    Github,
    Gitlab,
}

/// `home` is the folder of the package or workspace to stress. With no target directory, it is a CMake project's.
pub fn add(service: Service, home: &Path, target_directory: Option<&Path>, supplier: &Supplier) -> Result<()> {
    let repository = home.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(home);
    let (flag, file) =
        if target_directory.is_some() { ("--manifest-path", "Cargo.toml") } else { ("--suite", "suites") };
    let path = home.strip_prefix(repository).unwrap_or(home).join(file).display().to_string();
    let selection = [flag, &path].into_iter().filter(|_| home != repository);
    let reports = ["--junit", "racehorse.xml", "--html", "racehorse.html"];
    // One outside the repository comes from a setting of this machine, which the service will not have.
    let builds = target_directory.and_then(|folder| folder.strip_prefix(repository).ok());
    let job = Job {
        install: install_command(supplier),
        checkout: supplier.path,
        run: shell_command(["cargo", "racehorse"].into_iter().chain(selection).chain(reports)),
        builds: builds.unwrap_or(Path::new("target")).join("racehorse").display().to_string(),
    };
    if target_directory.is_none() {
        status::say("note", "add a step to the job that installs cmake, and whatever else the project needs to build");
    }
    match service {
        Service::Github => create(&repository.join(".github/workflows/racehorse.yml"), &job.for_github()),
        Service::Gitlab if repository.join(".gitlab-ci.yml").exists() => {
            status::say("note", "add `include: [{ local: .gitlab/racehorse.yml }]` to .gitlab-ci.yml");
            create(&repository.join(".gitlab/racehorse.yml"), &job.for_gitlab(ANY_PIPELINES_STAGE))
        }
        Service::Gitlab => create(&repository.join(".gitlab-ci.yml"), &job.for_gitlab("  stage: test\n")),
    }
}

/// A gate that followed racehorse's newest commit could turn red with no change to the project.
fn install_command(supplier: &Supplier) -> String {
    let (key, location) = supplier.key_and_value();
    let revision = supplier.revision.or(Some(REVISION).filter(|revision| !revision.is_empty()));
    let pin = match (key, revision) {
        ("git", Some(revision)) => {
            status::say("note", &format!("the job installs racehorse's commit {revision}; --rev names another"));
            vec!["--rev", revision]
        }
        ("git", None) => {
            status::say(
                "note",
                "this racehorse does not know its commit, so the job pins only its version; pass --rev",
            );
            vec!["--version", env!("CARGO_PKG_VERSION")]
        }
        ("version", _) => {
            let note =
                "the job installs racehorse from your cargo registry; if it is not published there, pass --git URL";
            status::say("note", note);
            Vec::new()
        }
        _ => Vec::new(),
    };
    shell_command(["cargo", "install", "--locked", &format!("--{key}"), location, "racehorse"].into_iter().chain(pin))
}

struct Job<'a> {
    install: String,
    /// The folder that racehorse is built from, if it is not pinned.
    checkout: Option<&'a str>,
    run: String,
    builds: String,
}

const UPDATE_STABLE: &str = "rustup toolchain install stable --profile minimal --no-self-update";

impl Job<'_> {
    fn for_github(&self) -> String {
        // GitHub would take these characters in a user's path for the start of an expression.
        let literally = |text: &str| quoted(&text.replace("${{", "${{ '${{' }}"));
        let mut key = format!("racehorse-${{{{ runner.os }}}}-${{{{ runner.arch }}}}-{}", hex_digest(&self.install));
        if let Some(checkout) = self.checkout {
            let sources = format!("{}/**", checkout.trim_end_matches('/')).replace('\'', "''");
            key += &format!("-${{{{ hashFiles('{sources}', '**/Cargo.lock') }}}}");
        }
        let folders = ["~/.cache/racehorse", "~/.cargo/registry", "~/.cargo/git", &self.builds];
        let values = [
            ("BINARY_KEY", quoted(&key)),
            ("INSTALL_COMMAND", literally(&format!("{UPDATE_STABLE} && {}", self.install))),
            ("CACHED_FOLDERS", literally(&folders.join("\n"))),
            ("RUN_COMMAND", literally(&self.run)),
        ];
        fill(include_str!("github.yml"), &values)
    }

    fn for_gitlab(&self, stage: &str) -> String {
        let mut install = format!("{UPDATE_STABLE} && RUSTUP_TOOLCHAIN=stable {}", self.install);
        if self.checkout.is_none() {
            // The cache's key holds the pin, so a binary that came from it is the right one.
            install = format!("test -x \"$CARGO_HOME/bin/cargo-racehorse\" || {{ {install}; }}");
        } else {
            // GitLab may miss the failure of a command that is not the last of its line.
            install = format!("{{ {install}; }} || exit");
        }
        let values = [
            ("STAGE", stage.to_owned()),
            ("BINARY_KEY", format!("racehorse-{}", hex_digest(&self.install))),
            ("CACHED_FOLDERS", format!("[.racehorse, {}]", quoted(&self.builds))),
            ("INSTALL_COMMAND", quoted(&install)),
            ("RUN_COMMAND", quoted(&self.run)),
        ];
        fill(include_str!("gitlab.yml"), &values)
    }
}

/// Replaces each `<<NAME>>` of the template, and none in the values.
fn fill(template: &str, values: &[(&str, String)]) -> String {
    let mut parts = template.split("<<");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once(">>").expect("the template is a constant");
        text += &values.iter().find(|(other, _)| *other == name).expect("each name has a value").1;
        text += rest;
    }
    text
}
