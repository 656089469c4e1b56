//! Writing the reports that were asked for.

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

type Render = fn(&Report, &mut dyn Write) -> io::Result<()>;

pub fn json(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, report)?;
    writeln!(out)
}

impl Outputs {
    fn requested(&self) -> impl Iterator<Item = (&PathBuf, Render)> {
        let formats: [(_, Render); 3] = [(&self.json, json), (&self.junit, junit::write), (&self.html, html::write)];
        formats.into_iter().filter_map(|(path, render)| Some((path.as_ref()?, render)))
    }

    pub fn paths(&self) -> Vec<&PathBuf> {
        self.requested().map(|(path, _)| path).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.requested().next().is_none()
    }

    /// Tries every format before it gives the first error.
    pub fn write(&self, report: &Report) -> Result<()> {
        let results: Vec<_> = self.requested().map(|(path, render)| replace(path, |out| render(report, out))).collect();
        results.into_iter().collect()
    }
}

/// Annotations and a step summary, where this is a GitHub Actions job.
pub fn tell_github(report: &Report) -> Result<()> {
    if std::env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return Ok(());
    }
    crate::status::to_stdout(&github::annotations(report));
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") else { return Ok(()) };
    let file = std::fs::File::options().create(true).append(true).open(&path);
    file.and_then(|mut file| file.write_all(github::step_summary(report).as_bytes()))
        .cannot(format_args!("write {}", path.display()))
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
