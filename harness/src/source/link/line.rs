//! The command line of a link.

use crate::error::{Context, Result};
use crate::source::process::run;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The linker's options that take away the symbols and lines by which findings are named.
const STRIPPING: [&str; 5] = ["s", "S", "x", "strip-all", "strip-debug"];
/// Those that keep a program's symbols from its libraries, each with whether it takes a value.
const HIDING: [(&str, bool); 3] = [("exclude-libs", true), ("version-script", true), ("no-export-dynamic", false)];

#[derive(Clone, PartialEq)]
pub struct Line {
    pub words: Vec<String>,
    /// It came in a file, as it may be too long for the system.
    is_long: bool,
}

impl Line {
    pub fn new(given: &[String]) -> Self {
        let mut line = Self { words: Vec::new(), is_long: false };
        for word in given {
            let in_file = word.strip_prefix('@').and_then(|file| shlex::split(&std::fs::read_to_string(file).ok()?));
            line.is_long |= in_file.is_some();
            line.words.extend(in_file.unwrap_or_else(|| vec![word.clone()]));
        }
        line
    }

    pub fn output(&self) -> Option<&Path> {
        self.words.windows(2).rfind(|pair| pair[0] == "-o").map(|pair| Path::new(&pair[1]))
    }

    pub fn makes_a_program(&self) -> bool {
        !self.words.iter().any(|word| word == "-shared")
    }

    /// The same link, but its output keeps its symbols, and a program exports them.
    pub fn keeping_symbols(&self) -> Self {
        let (hides, mut awaits_value) = (self.makes_a_program(), false);
        let mut keeps = |option: &&str| {
            let name = option.strip_prefix('-').unwrap_or_default().trim_start_matches('-');
            let (name, value) = name.split_once('=').map_or((name, None), |(name, value)| (name, Some(value)));
            let hiding = HIDING.iter().find(|(known, _)| hides && *known == name);
            let takes_the_next = hiding.is_some_and(|(_, takes_value)| *takes_value && value.is_none());
            !std::mem::replace(&mut awaits_value, takes_the_next) && hiding.is_none() && !STRIPPING.contains(&name)
        };
        let (mut kept, mut words) = (Vec::new(), self.words.iter());
        while let Some(word) = words.next() {
            if let Some(options) = word.strip_prefix("-Wl,") {
                let options: Vec<_> = options.split(',').filter(&mut keeps).collect();
                kept.extend((!options.is_empty()).then(|| format!("-Wl,{}", options.join(","))));
            } else if word == "-Xlinker" {
                let option = words.next().map(String::as_str).filter(&mut keeps);
                kept.extend(option.into_iter().flat_map(|option| [word.clone(), option.to_owned()]));
            } else if word != "-s" {
                kept.push(word.clone());
            }
        }
        Self { words: kept, ..*self }
    }

    /// Puts `other` wherever the line names this file, by its path or with `-l`. False if it names it nowhere.
    pub fn replace(&mut self, file: &Path, other: Option<&Path>) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.strip_prefix("lib").and_then(|rest| rest.strip_suffix(".a").or(rest.strip_suffix(".so")));
        let real = file.canonicalize().ok();
        let names_it = |word: &str| match word.strip_prefix("-l") {
            Some(library) => Some(library) == stem || library.strip_prefix(':') == Some(&name),
            None => word.ends_with(&*name) && Path::new(word).canonicalize().ok() == real,
        };
        let before = self.words.clone();
        let other = other.map(|other| other.display().to_string());
        self.words =
            before.iter().filter_map(|word| if names_it(word) { other.clone() } else { Some(word.clone()) }).collect();
        self.words != before
    }

    /// Adds a shared library after all that the line names, to be loaded whether or not the output calls it.
    pub fn load_last(&mut self, library: &Path) {
        let words = ["-Wl,--push-state,--no-as-needed,-Bdynamic", &library.to_string_lossy(), "-Wl,--pop-state"];
        self.words.extend(words.map(str::to_owned));
    }

    fn run_with(&self, option: &str) -> Result<String> {
        let first_option = self.words.iter().position(|word| word.starts_with('-')).unwrap_or(self.words.len());
        let (start, rest) = self.words.split_at(first_option.max(1));
        let mut command = Command::new(&start[0]);
        command.args(&start[1..]);
        if !self.is_long {
            return run(command.args(rest).arg(option));
        }
        let file = tempfile::NamedTempFile::new().cannot("make a file for the linker's arguments")?;
        let quoted = |word: &String| format!("\"{}\"\n", word.replace('\\', "\\\\").replace('"', "\\\""));
        std::fs::write(&file, rest.iter().map(quoted).collect::<String>()).cannot("write the linker's arguments")?;
        run(command.arg(format!("@{}", file.path().display())).arg(option))
    }

    /// Links, and returns the files that the linker read.
    pub fn run(&self) -> Result<Vec<PathBuf>> {
        let mut files: Vec<PathBuf> = Vec::new();
        for line in self.run_with("-Wl,--trace")?.lines() {
            // Linkers write `FILE`, `ARCHIVE(MEMBER)`, `(ARCHIVE)MEMBER` or `-lNAME (FILE)`.
            let parts = [line].into_iter().chain(line.split(['(', ')']).take(2));
            let file = parts.map(|part| Path::new(part.trim_start_matches("trace: "))).find(|file| file.is_file());
            files.extend(file.map(Path::to_owned).filter(|file| !files.contains(file)));
        }
        Ok(files)
    }

    /// Where the compiler has a library of its own.
    pub fn compilers_file(&self, name: &str) -> Option<PathBuf> {
        Path::new(self.run_with(&format!("-print-file-name={name}")).ok()?.trim()).canonicalize().ok()
    }
}

#[cfg(test)]
mod tests {
    fn kept(line: &str) -> String {
        super::Line::new(&shlex::split(line).unwrap()).keeping_symbols().words.join(" ")
    }

    #[test]
    fn an_option_goes_with_its_value_however_it_is_spelled() {
        assert_eq!(kept("cc -s -Wl,-z,now,--exclude-libs,ALL,-O1 a.o"), "cc -Wl,-z,now,-O1 a.o");
        assert_eq!(kept("cc -Wl,--version-script -Wl,map -Wl,--exclude-libs=ALL s"), "cc s");
        assert_eq!(kept("cc -Xlinker -version-script -Xlinker map -Xlinker -O1"), "cc -Xlinker -O1");
        assert_eq!(kept("cc -shared -Wl,--version-script=map,-S"), "cc -shared -Wl,--version-script=map");
    }
}
