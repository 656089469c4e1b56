//! Asks git which files differ from a revision.

use crate::error::{Error, Result};
use crate::source::process::run;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each path is absolute. A submodule is one path, that of its folder.
pub struct Changes {
    /// As the user wrote it.
    pub revision: String,
    pub commit: String,
    pub(super) root: PathBuf,
    pub(super) tracked: BTreeSet<PathBuf>,
    pub(super) ignored: Vec<PathBuf>,
    /// A renamed file is here by both of its names.
    pub(super) edited: Vec<PathBuf>,
    pub(super) untracked: Vec<PathBuf>,
}

pub(super) fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    run(Command::new("git").args(arguments).current_dir(folder).env("GIT_OPTIONAL_LOCKS", "0"))
}

impl Changes {
    /// Compares the working tree of the repository that holds `folder`. The `reports` that the run writes are no change.
    pub fn since(revision: &str, folder: &Path, reports: &[&PathBuf]) -> Result<Self> {
        let root = git(folder, &["rev-parse", "--show-toplevel"])
            .map_err(|error| Error::Usage(format!("--changed-since needs a git repository: {error}")))?;
        let root = PathBuf::from(root.strip_suffix('\n').unwrap_or(&root));
        let commit = commit_of(revision, &root)?;
        let paths = |arguments: &[&str]| -> Result<Vec<PathBuf>> {
            Ok(git(&root, arguments)?.split_terminator('\0').map(|path| root.join(path)).collect())
        };
        let diff = ["diff", "--name-only", "-z", "--no-renames", "--ignore-submodules=none", &commit];
        let mut edited = paths(&[&diff[..], &["--"]].concat())?;
        edited.extend(paths(&[&diff[..], &["--cached", "--"]].concat())?);
        let mut tracked = BTreeSet::new();
        for line in git(&root, &["ls-files", "-z", "-v"])?.split_terminator('\0') {
            let Some((tag, path)) = line.split_once(' ') else { continue };
            // git does not look at a file that is marked `assume-unchanged` or `skip-worktree`.
            if tag != "H" && root.join(path).exists() {
                edited.push(root.join(path));
            }
            tracked.insert(root.join(path));
        }
        // Some CI services have their caches inside the checkout.
        let caches = [Some(crate::cache::folder("")?), std::env::var_os("CARGO_HOME").map(PathBuf::from)];
        let ours = caches.iter().flatten().chain(reports.iter().copied()).filter_map(|path| path.canonicalize().ok());
        let ours: Vec<_> = ours.filter(|path| !root.starts_with(path)).collect();
        let mut untracked = paths(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        untracked.retain(|file| !ours.iter().any(|path| file.starts_with(path)));
        let ignored = paths(&["ls-files", "-z", "--others", "--exclude-standard", "--ignored", "--directory"])?;
        Ok(Self { revision: revision.to_owned(), commit, root, tracked, ignored, edited, untracked })
    }

    pub(super) fn files_but_for<'a>(&'a self, target_folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        let untracked = self.untracked.iter().filter(move |file| !file.starts_with(target_folder));
        self.edited.iter().chain(untracked).map(PathBuf::as_path)
    }

    /// For a file that is in no commit, such as a suite outside the repository, that cannot be ruled out.
    pub fn may_include(&self, file: &Path) -> bool {
        !file.canonicalize().is_ok_and(|file| self.tracked.contains(&file) && !self.edited.contains(&file))
    }
}

fn commit_of(revision: &str, root: &Path) -> Result<String> {
    let name = format!("{revision}^{{commit}}");
    let found = git(root, &["rev-parse", "--verify", "--quiet", "--end-of-options", &name]).unwrap_or_default();
    // `^REF` is printed with its sign, and names a range.
    if !found.is_empty() && found.trim().bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(found.trim().to_owned());
    }
    let is_shallow = git(root, &["rev-parse", "--is-shallow-repository"])?.trim() == "true";
    let hint = if is_shallow {
        "; this clone is shallow, so fetch that commit first (`git fetch --unshallow`, or `fetch-depth: 0` on GitHub)"
    } else {
        ""
    };
    Err(Error::Usage(format!("--changed-since: `{revision}` names no commit of {}{hint}", root.display())))
}
