//! Files that a project would write outside its build folder. `hook.cmake` moves them in, and the tests follow here.

use super::codemodel::Codemodel;
use crate::cache;
use crate::error::{Context, Error, Result};
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

/// Below the build folder. A moved file has its whole old path below this.
pub const MOVED: &str = "outside";
const TEST_FILE: &str = "CTestTestfile.cmake";

/// Where each moved file and folder lies now, by where the project expects it.
pub struct Moves {
    root: PathBuf,
    files: BTreeMap<PathBuf, PathBuf>,
    folders: BTreeMap<PathBuf, PathBuf>,
}

/// Without `.` and `..`. The file need not exist.
fn normalised(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
    }
    plain
}

impl Moves {
    /// Fails if a target would still be written outside `home`, where the flavors would overwrite each other's.
    pub fn of(model: &Codemodel, home: &Path, build: &Path) -> Result<Self> {
        let mut moves = Self { root: build.join(MOVED), files: BTreeMap::new(), folders: BTreeMap::new() };
        for (target, file) in model.targets.iter().flat_map(|target| target.files().map(move |file| (target, file))) {
            let file = normalised(file);
            if let Ok(rest) = file.strip_prefix(&moves.root) {
                let old = Path::new("/").join(rest);
                moves.folders.extend(old.parent().zip(file.parent()).map(|(old, new)| (old.into(), new.into())));
                moves.files.insert(old, file);
            } else if !file.starts_with(home) {
                let (name, file) = (&target.name, file.display());
                return Err(Error::Setup(format!(
                    "the target {name} would be written to {file}, and racehorse cannot move it into its own build \
                     folder; give it an output folder without a generator expression"
                )));
            }
        }
        Ok(moves)
    }

    /// A build must not write through the links that [`Self::lead_tests_there`] has made.
    pub fn unlink(&self) {
        let mut folders = vec![self.root.clone()];
        while let Some(folder) = folders.pop() {
            for entry in cache::entries(&folder).unwrap_or_default() {
                match entry.read_link() {
                    Ok(old) if old.strip_prefix("/") == entry.strip_prefix(&self.root) => {
                        _ = std::fs::remove_file(entry)
                    }
                    Err(_) if entry.is_dir() => folders.push(entry),
                    _ => {}
                }
            }
        }
    }

    /// Rewrites the paths in CTest's files. Each new folder gets links to what else the old one holds, such as data.
    pub fn lead_tests_there(&self, model: &Codemodel) -> Result<()> {
        for new in self.folders.values() {
            std::fs::create_dir_all(new).cannot(format_args!("create {}", new.display()))?;
        }
        for (old, new) in &self.folders {
            // The user's own build of a target would pass for ours.
            for entry in cache::entries(old).unwrap_or_default().iter().filter(|it| !self.files.contains_key(*it)) {
                let _ = crate::os::link_to(entry, &new.join(entry.file_name().unwrap_or_default()));
            }
        }
        for file in model.folders.iter().filter(|_| !self.files.is_empty()).map(|folder| folder.join(TEST_FILE)) {
            let Ok(text) = std::fs::read_to_string(&file) else { continue };
            cache::write(&file, text.split('"').map(|value| self.in_value(value)).collect::<Vec<_>>().join("\""))?;
        }
        Ok(())
    }

    /// A path may be all of a value, or a part of one such as `PLUGINS=/a/lib:/b/lib`.
    fn in_value(&self, value: &str) -> String {
        const SEPARATORS: [char; 3] = ['=', ':', ';'];
        let follow = |part: &str| {
            let path = part.trim_end_matches(SEPARATORS);
            let old = normalised(Path::new(path));
            match self.files.get(&old).or_else(|| self.folders.get(&old)) {
                Some(new) => {
                    let slash = if path.ends_with('/') { "/" } else { "" };
                    format!("{}{slash}{}", new.display(), &part[path.len()..])
                }
                None => part.to_owned(),
            }
        };
        value.split_inclusive(SEPARATORS).map(follow).collect()
    }
}
