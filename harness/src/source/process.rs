//! Running cargo and compilers.

use crate::error::{Context, Error, Result};
use crate::text::shell_command;
use std::process::{Command, Stdio};

/// Returns standard output. A failure carries the tool's own message, and the command.
pub fn run(command: &mut Command) -> Result<String> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let shown = shell_command(words.map(|word| word.to_string_lossy()));
    let output = command.stdin(Stdio::null()).output().cannot(format_args!("run `{shown}`"))?;
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        return Ok(printed);
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    let is_progress = |line: &str| ["Compiling ", "Blocking "].iter().any(|word| line.trim_start().starts_with(word));
    let said = printed.lines().filter(|line| !line.starts_with('{')).chain(stderr.lines().filter(|line| !is_progress(line)));
    Err(Error::Setup(format!("`{shown}` failed ({})\n{}", output.status, said.collect::<Vec<_>>().join("\n"))))
}
