//! Names a line by its function and the text of its statement, for Rust, C and C++ alike.
//!
//! The name is what an xfail entry's `at` holds, so it must not change when lines move or are laid out anew.
//! It goes by the text alone: debug information names one function differently in each build.

use super::definitions::Definitions;
use super::headers;
use crate::model::{Location, Place};
use std::collections::HashMap;

/// A statement that is longer is cut here.
const MOST_LINES: usize = 12;
const MOST_CHARACTERS: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub function: String,
    /// Such as `push: assert!(length < 8);`, with ` #2` after the second such statement of a function.
    pub name: String,
    /// Its name by [`headers`], where that is another.
    pub alias: Option<String>,
}

#[derive(Default)]
pub struct Statements {
    known: HashMap<Location, Statement>,
    /// By file.
    definitions: HashMap<String, Definitions>,
}

impl Statements {
    pub fn at(&mut self, location: &Location) -> &Statement {
        self.known.entry(location.clone()).or_insert_with(|| {
            let source = std::fs::read(&location.file).unwrap_or_default();
            let source = String::from_utf8_lossy(&source);
            let definitions = self.definitions.entry(location.file.clone());
            let definitions = definitions.or_insert_with(|| Definitions::of(&source, location.file.ends_with(".rs")));
            // Without the source, only the number can tell this line from the next.
            find(&source, definitions, location).unwrap_or_else(|| Statement {
                function: String::new(),
                name: location.to_string(),
                alias: None,
            })
        })
    }
}

fn find(source: &str, definitions: &Definitions, at: &Location) -> Option<Statement> {
    let (index, is_rust) = ((at.line as usize).checked_sub(1)?, at.file.ends_with(".rs"));
    let is_in_a_doctest = doc_text(source.lines().nth(index)?).is_some() && is_rust;
    let code =
        |line| if is_in_a_doctest { doc_text(line).filter(|text| !text.contains("```")).unwrap_or("") } else { line };
    let lines: Vec<&str> = source.lines().map(code).map(without_comment).collect();
    let (header, function) = if is_in_a_doctest || at.file.ends_with(".md") {
        function_in_doctest(source, &lines, index)
    } else if let Some(defined) = definitions.around(index) {
        (defined.first, defined.name.clone())
    } else {
        // The file is included in the middle of a function.
        (0, at.file.rsplit('/').next().unwrap_or_default().to_owned())
    };
    let start = start_of_statement(&lines, index);
    let text = text_from(&lines, start, index);
    let is_twin = |other: &usize| {
        !lines[*other].is_empty()
            && start_of_statement(&lines, *other) == *other
            && Place::squeeze(&text_from(&lines, *other, *other)) == Place::squeeze(&text)
    };
    let name_in = |header: usize, function: &str| match (header..start).filter(is_twin).count() {
        0 => format!("{function}: {text}"),
        earlier => format!("{function}: {text} #{}", earlier + 1),
    };
    let name = name_in(header, &function);
    let (header, by_layout) = headers::enclosing_function(&lines, index, is_rust).unwrap_or_default();
    let alias = Some(name_in(header, &by_layout)).filter(|alias| *alias != name);
    Some(Statement { function, name, alias })
}

/// With its first line. rustdoc puts what is in no function into `main`.
fn function_in_doctest(source: &str, lines: &[&str], index: usize) -> (usize, String) {
    let fences = source.lines().take(index).enumerate().filter(|(_, line)| line.contains("```"));
    let start = fences.last().map_or(0, |(fence, _)| fence + 1);
    match Definitions::of(&lines[start..=index].join("\n"), true).around(index - start) {
        Some(defined) if defined.is_function => (start + defined.first, defined.name.clone()),
        // Counting twins from the top of the file keeps those of two doctests apart.
        _ => (0, "main".to_owned()),
    }
}

fn doc_text(line: &str) -> Option<&str> {
    ["///", "//!"].iter().find_map(|start| line.trim_start().strip_prefix(start))
}

/// True if the statement at this line is all that its function does.
pub fn is_a_whole_function(source: &str, at: &Location) -> bool {
    let lines: Vec<&str> = source.lines().map(without_comment).collect();
    let Some(index) = (at.line as usize).checked_sub(1).filter(|index| *index < lines.len()) else { return false };
    let definitions = Definitions::of(source, at.file.ends_with(".rs"));
    let Some(function) = definitions.around(index).filter(|defined| defined.is_function) else { return false };
    let Some(end) = (index..lines.len()).find(|number| lines[*number].ends_with('}')) else { return false };
    let text = lines[function.first..=end].concat();
    let body = text.split_once('{').map_or("", |(_, body)| body.trim_end_matches(['}', ';', ' ']));
    !body.contains([';', '{'])
}

pub fn without_comment(line: &str) -> &str {
    let is_outside_a_string = |at: &usize| line[..*at].matches('"').count().is_multiple_of(2);
    let comment = line.match_indices("//").map(|(at, _)| at).find(is_outside_a_string);
    line[..comment.unwrap_or(line.len())].trim_end()
}

fn start_of_statement(lines: &[&str], index: usize) -> usize {
    let ends_one = |line: &&str| line.is_empty() || line.ends_with([';', '{', '}']) || line.trim().starts_with('#');
    index - lines[..index].iter().rev().take(MOST_LINES / 2).take_while(|line| !ends_one(line)).count()
}

/// The statement that starts in line `start` and goes on at least to line `index`, on one line.
fn text_from(lines: &[&str], start: usize, index: usize) -> String {
    let mut text = String::new();
    for (number, line) in lines.iter().enumerate().skip(start).take(MOST_LINES) {
        let line = line.trim();
        let is_complete = text.ends_with([';', '{', '}']) || line.is_empty() || line.starts_with('}');
        if number > index && is_complete {
            break;
        } else if !text.is_empty() && !text.ends_with(['(', '[']) && !line.starts_with([')', ']', '.']) {
            text.push(' ');
        }
        text.push_str(line);
    }
    // Spaces do not count, so that layout cannot move the cut.
    let text = text.replace(",)", ")").replace(",]", "]");
    let cut = text.char_indices().filter(|(_, c)| !c.is_whitespace()).nth(MOST_CHARACTERS);
    text[..cut.map_or(text.len(), |(at, _)| at)].to_owned()
}

#[cfg(test)]
mod tests {
    fn name(source: &str, marker: &str, is_rust: bool) -> String {
        let line = source.lines().position(|line| line.contains(marker)).unwrap() + 1;
        let at = super::Location { file: if is_rust { "a.rs" } else { "a.c" }.to_owned(), line: line as u32 };
        super::find(source, &super::Definitions::of(source, is_rust), &at).unwrap().name
    }

    #[test]
    fn layout_and_comments_do_not_change_a_name() {
        let dense = "fn test() {\n    assert_eq!(a.get().unwrap(), 1);\n}";
        let loose = "\nfn test() {\n    let b = 2;\n    // Why.\n    assert_eq!(\n        a.get()\n            .unwrap(), // Here.\n        1,\n    );\n}";
        assert_eq!(name(dense, "unwrap", true), "test: assert_eq!(a.get().unwrap(), 1);");
        assert_eq!(name(loose, "unwrap", true), name(dense, "unwrap", true));
    }

    #[test]
    fn only_a_lone_statement_is_a_whole_function() {
        let source = "fn a(x: [u8; 2]) {\n    one();\n}\nfn b() { one() }\nfn c() {\n    one();\n    two()\n}";
        let is_whole = |line| super::is_a_whole_function(source, &super::Location { file: "a.rs".to_owned(), line });
        assert_eq!([2, 4, 6, 7].map(is_whole), [true, true, false, false]);
    }

    #[test]
    fn twins_are_numbered_within_their_function() {
        let source = "fn other() {\n    check();\n}\nfn test() {\n    check(); // first\n    check(); // second\n}";
        assert_eq!(
            [name(source, "first", true), name(source, "second", true)],
            ["test: check();", "test: check(); #2"]
        );
    }

    #[test]
    fn a_function_that_has_ended_encloses_nothing() {
        let source = "fn test(\n) {\n    fn short() {}\n    fn long() {\n        work();\n    }\n    if a {\n        check();\n    }\n}";
        assert_eq!(name(source, "check", true), "test: check();");
        let source = "static int\nhelper(void)\n{\n    if (a) {\n        assert(b);\n    }\n}\n";
        assert_eq!(name(source, "assert", false), "helper: assert(b);");
    }
}
