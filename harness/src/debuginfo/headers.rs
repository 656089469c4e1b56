//! Finds a line's function by the layout of the lines above it, which misses members and indented functions.
//!
//! Suites hold `at` values that were named this way, and those have to go on covering the same statements.

/// The nearest header above whose body is still open at `index`, with its line.
pub fn enclosing_function(lines: &[&str], index: usize, is_rust: bool) -> Option<(usize, String)> {
    let mut closed = 0;
    for (number, line) in lines[..=index].iter().enumerate().rev() {
        let has_ended = closed > 0 || number < index && line.ends_with(['}', ';']);
        if let Some(name) = function_declared_in(line, is_rust).filter(|_| !has_ended) {
            return Some((number, name.to_owned()));
        } else if number < index {
            closed = (closed + line.matches('}').count()).saturating_sub(line.matches('{').count());
        }
    }
    None
}

fn function_declared_in(line: &str, is_rust: bool) -> Option<&str> {
    let is_part_of_a_name = |c: char| c.is_alphanumeric() || c == '_';
    let name = if is_rust {
        let starts_a_word = |at: &usize| !line[..*at].ends_with(is_part_of_a_name);
        let keyword = line.match_indices("fn ").map(|(at, _)| at).find(starts_a_word)?;
        line[keyword + 3..].split(|c| !is_part_of_a_name(c)).next()?
    } else {
        // In C, only a definition at the top level starts in the first column.
        let (before, _) = line.split_once('(').filter(|_| line.starts_with(is_part_of_a_name))?;
        before.trim_end().rsplit(|c| !is_part_of_a_name(c)).next()?
    };
    (!name.is_empty()).then_some(name)
}
