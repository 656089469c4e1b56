//! Writing the reports that were asked for.

use super::mutants::{self, Scores};
use super::{Report, github, html, junit};
use crate::error::{Context, Result};
use clap::Args;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Reports")]
pub struct Outputs {
    /// Write the result as JSON
    #[arg(long, value_name = "PATH", env = "RACEHORSE_JSON")]
    pub json: Option<PathBuf>,
    /// Write JUnit XML
    #[arg(long, value_name = "PATH", env = "RACEHORSE_JUNIT")]
    pub junit: Option<PathBuf>,
    /// Write one self-contained HTML page
    #[arg(long, value_name = "PATH", env = "RACEHORSE_HTML")]
    pub html: Option<PathBuf>,
}

/// A result that has each of the formats.
pub trait Formats: serde::Serialize {
    fn junit(&self, out: &mut dyn Write) -> io::Result<()>;
    fn html(&self, out: &mut dyn Write) -> io::Result<()>;
    /// The annotations, and the step summary.
    fn github(&self) -> (String, String);
}

impl Formats for Report {
    fn junit(&self, out: &mut dyn Write) -> io::Result<()> {
        junit::write(self, out)
    }

    fn html(&self, out: &mut dyn Write) -> io::Result<()> {
        html::write(self, out)
    }

    fn github(&self) -> (String, String) {
        (github::annotations(self), github::step_summary(self))
    }
}

impl Formats for Scores {
    fn junit(&self, out: &mut dyn Write) -> io::Result<()> {
        mutants::junit::write(self, out)
    }

    fn html(&self, out: &mut dyn Write) -> io::Result<()> {
        mutants::html::write(self, out)
    }

    fn github(&self) -> (String, String) {
        (mutants::github::annotations(self), mutants::github::step_summary(self))
    }
}

type Render<T> = fn(&T, &mut dyn Write) -> io::Result<()>;

pub fn json<T: Formats>(report: &T, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, report)?;
    writeln!(out)
}

impl Outputs {
    pub fn paths(&self) -> Vec<&PathBuf> {
        let Self { json, junit, html } = self;
        [json, junit, html].into_iter().flatten().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.paths().is_empty()
    }

    /// Tries every format before it gives the first error.
    pub fn write<T: Formats>(&self, report: &T) -> Result<()> {
        let Self { json: json_path, junit, html } = self;
        let formats: [(_, Render<T>); 3] = [(json_path, json), (junit, T::junit), (html, T::html)];
        let requested = formats.into_iter().filter_map(|(path, render)| Some((path.as_ref()?, render)));
        let results: Vec<_> = requested.map(|(path, render)| replace(path, |out| render(report, out))).collect();
        results.into_iter().collect()
    }
}

/// Annotations and a step summary, where this is a GitHub Actions job.
pub fn tell_github(report: &impl Formats) -> Result<()> {
    if std::env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return Ok(());
    }
    let (annotations, summary) = report.github();
    crate::status::to_stdout(&annotations);
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") else { return Ok(()) };
    let file = std::fs::File::options().create(true).append(true).open(&path);
    file.and_then(|mut file| file.write_all(summary.as_bytes())).cannot(format_args!("write {}", path.display()))
}

/// The file has its old content or all of the new, whatever happens meanwhile. It keeps its mode.
pub fn replace(path: &Path, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let fill = |file: &std::fs::File| {
        let mut out = BufWriter::new(file);
        render(&mut out).and_then(|()| out.flush())
    };
    let write = || {
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            // A device or a pipe cannot be replaced.
            return fill(&std::fs::File::options().write(true).open(path)?);
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let draft = tempfile::Builder::new().permissions(crate::os::usual_permissions()).tempfile_in(folder)?;
        if let Ok(old) = path.metadata() {
            crate::os::give_access_of(&old, draft.as_file())?;
        }
        fill(draft.as_file())?;
        draft.as_file().sync_all()?;
        draft.persist(&path).map(drop).map_err(|failure| failure.error)
    };
    write().cannot(format_args!("write {}", path.display()))
}
