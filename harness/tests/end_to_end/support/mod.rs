//! Makes a project in a temporary folder, and runs the real binary on it.

pub mod native;

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const BINARY: &str = env!("CARGO_BIN_EXE_cargo-racehorse");

/// A subject whose only flaw is that two callers of `enter` can meet. It fails on its line 4.
pub const TURNSTILE: &str = r#"use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
static BUSY: AtomicBool = AtomicBool::new(false);
pub fn enter() {
    assert!(!BUSY.swap(true, SeqCst), "two callers are inside");
    BUSY.store(false, SeqCst);
}
"#;

/// A search that meets the same failures every time, the turnstile's among them.
pub const EXPLORE: &str = "--engine explore --threads 2 --runs 2 --rounds 30";

/// The least work that still runs copies, for subjects whose verdict needs no overlap.
pub const BRIEFLY: &str = "--threads 2 --runs 2 --rounds 2";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A command that no CI service, outer test runner or colour setting reaches.
pub fn clean_command(program: &str, directory: &Path) -> Command {
    let mut command = Command::new(program);
    let outer = [
        "RACEHORSE_",
        "GITHUB_",
        "NEXTEST",
        "CLICOLOR",
        "NO_COLOR",
        "RUST_TEST_",
        "RUST_BACKTRACE",
        "CARGO_TARGET_DIR",
        "CARGO_TERM_",
    ];
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name != "RACEHORSE_CACHE_DIR" && outer.iter().any(|start| name.starts_with(start)))
    {
        command.env_remove(name);
    }
    command.current_dir(directory);
    command
}

pub struct Project(tempfile::TempDir);

impl Project {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A package named `subject` with this `src/lib.rs`.
    pub fn with_lib(source: &str) -> Self {
        let project = Self::empty();
        project.write(
            "Cargo.toml",
            "[package]\nname = \"subject\"\nversion = \"0.1.0\"\nedition = \"2021\"\n\n[workspace]\n",
        );
        project.write("src/lib.rs", source);
        project
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        std::fs::write(self.path(file), content).unwrap();
        self
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn append(&self, file: &str, content: &str) -> &Self {
        self.write(file, self.read(file) + content)
    }

    pub fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.read(file)).unwrap()
    }

    /// The arguments are split at each space.
    pub fn git(&self, arguments: &str) {
        let mut git = clean_command("git", self.0.path());
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]);
        let output = git.args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// `cargo racehorse` with these arguments, split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        racehorse_in(self.0.path(), arguments)
    }

    pub fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }
}

pub fn racehorse_in(directory: &Path, arguments: &str) -> Command {
    let mut command = clean_command(BINARY, directory);
    command.arg("racehorse").args(shlex::split(arguments).unwrap());
    command
}

/// A finished command. Failed assertions show all that it printed.
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Null if no report was written.
    pub report: Value,
}

impl Run {
    /// Asks for the JSON report through its variable.
    pub fn of(command: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("report.json");
        let output = command.env("RACEHORSE_JSON", &path).output().unwrap();
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            report: std::fs::read(path).map_or(Value::Null, |json| serde_json::from_slice(&json).unwrap()),
        }
    }

    pub fn printed(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    pub fn tests(&self) -> &[Value] {
        self.report["tests"].as_array().unwrap_or_else(|| panic!("no report\n{}", self.printed()))
    }

    /// Sorted.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.tests().iter().map(|test| test["name"].as_str().unwrap()).collect();
        names.sort_unstable();
        names
    }

    /// By name or id.
    #[track_caller]
    pub fn test(&self, name: &str) -> &Value {
        let found = self.tests().iter().find(|test| test["name"] == name || test["id"] == name);
        found.unwrap_or_else(|| panic!("no test `{name}`\n{}", self.printed()))
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{}", self.printed());
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.printed().contains(text), "`{text}` is not in\n{}", self.printed());
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        assert!(!self.printed().contains(text), "`{text}` is in\n{}", self.printed());
        self
    }

    #[track_caller]
    pub fn judges(&self, name: &str, verdict: &str) -> &Self {
        assert_eq!(self.test(name)["verdict"], verdict, "{name}\n{}", self.printed());
        self
    }

    /// The test's first finding of this kind.
    #[track_caller]
    pub fn finding(&self, name: &str, kind: &str) -> &Value {
        let found = self.test(name)["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == kind);
        found.unwrap_or_else(|| panic!("`{name}` has no {kind}\n{}", self.printed()))
    }
}

/// For a string in a report.
#[track_caller]
pub fn assert_holds(value: &Value, text: &str) {
    assert!(value.as_str().is_some_and(|whole| whole.contains(text)), "`{text}` is not in {value}");
}
