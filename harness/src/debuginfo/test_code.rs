//! Tells test code from the code under test. When in doubt it is not test code, so a race stays a race.

use super::{Code, Owner};
use crate::model::Location;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::RangeInclusive;
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Attribute, Item, Meta};

pub struct TestCode {
    /// An integration test's crate, which is test code throughout.
    test_crate: Option<String>,
    /// The names of native tests, whose local statics are theirs.
    functions: Vec<String>,
    /// The C and C++ files that are test code throughout.
    files: Vec<String>,
    /// The file of a framework's case. It may hold code under test too, so only the case's own functions count.
    case_file: Option<String>,
    /// The class of the case's fixture, whose methods are its own too.
    fixture: Option<String>,
    test_lines: RefCell<HashMap<String, Vec<RangeInclusive<u32>>>>,
}

impl TestCode {
    pub fn new(test_crate: Option<String>, functions: Vec<String>, files: Vec<String>) -> Self {
        Self { test_crate, functions, files, case_file: None, fixture: None, test_lines: RefCell::default() }
    }

    pub fn with_case_at(self, case: Option<&Location>) -> Self {
        let fixture = case.and_then(|case| {
            let source = String::from_utf8_lossy(&std::fs::read(&case.file).ok()?).into_owned();
            fixture_of(source.lines().nth(case.line.checked_sub(1)? as usize)?).map(str::to_owned)
        });
        Self { case_file: case.map(|case| case.file.clone()), fixture, ..self }
    }

    pub fn declares(&self, name_of_static: &str, location: Option<&Location>) -> bool {
        location.is_some_and(|location| self.is_in_case_file(location)) || self.contains(name_of_static, location)
    }

    fn is_in_case_file(&self, location: &Location) -> bool {
        self.case_file.as_ref() == Some(&location.file)
    }

    pub fn holds(&self, code: &Code) -> bool {
        self.contains(&code.frame.function, code.frame.location.as_ref())
    }

    /// `path` is that of a function or a static.
    pub fn contains(&self, path: &str, location: Option<&Location>) -> bool {
        let Some(location) = location.filter(|location| Owner::of_source(&location.file) == Owner::Project) else {
            return false;
        };
        let mut segments = path.trim_start_matches('<').split("::");
        let first = segments.next().unwrap_or_default();
        if !location.file.ends_with(".rs") {
            let is_the_cases =
                |name: &str| ["TestBody", "SetUp", "TearDown"].contains(&name) || self.fixture.as_deref() == Some(name);
            // What follows the first parenthesis is parameters, or a lambda of that function.
            let function = path.trim_start_matches("(anonymous namespace)").split('(').next().unwrap_or_default();
            let mut names = function.split("::").filter_map(|name| name.split('<').next());
            return self.files.contains(&location.file)
                || self.is_in_case_file(location) && names.any(is_the_cases)
                || self.functions.iter().any(|function| first.trim_end_matches("()") == function);
        }
        // A module that an integration test includes from `src` is code under test all the same.
        let in_test_crate = self.test_crate.as_deref() == Some(first)
            && !location.file.split('/').rev().take_while(|part| *part != "tests").any(|part| part == "src");
        let mut cache = self.test_lines.borrow_mut();
        let lines = cache
            .entry(location.file.clone())
            .or_insert_with(|| test_lines(&std::fs::read_to_string(&location.file).unwrap_or_default()));
        in_test_crate
            || segments.any(|module| module == "tests")
            || lines.iter().any(|span| span.contains(&location.line))
    }
}

/// Takes the line that defines a GoogleTest case. The suite of a plain `TEST` may be named for the class under test.
fn fixture_of(line: &str) -> Option<&str> {
    let (name, arguments) = line.split_once('(')?;
    let has_one = ["TEST_F", "TEST_P", "TYPED_TEST", "TYPED_TEST_P"].contains(&name.trim());
    arguments.split(',').next().filter(|_| has_one).map(str::trim)
}

/// The lines of the items that only test builds have.
fn test_lines(source: &str) -> Vec<RangeInclusive<u32>> {
    struct Finder(Vec<RangeInclusive<u32>>);

    impl<'ast> Visit<'ast> for Finder {
        fn visit_item(&mut self, item: &'ast Item) {
            let attributes = match item {
                Item::Fn(item) => &item.attrs[..],
                Item::Impl(item) => &item.attrs,
                Item::Macro(item) => &item.attrs,
                Item::Mod(item) => &item.attrs,
                Item::Static(item) => &item.attrs,
                _ => &[],
            };
            if attributes.iter().any(marks_a_test) {
                self.0.push(item.span().start().line as u32..=item.span().end().line as u32);
            } else {
                syn::visit::visit_item(self, item);
            }
        }
    }

    let Ok(file) = syn::parse_file(source) else { return Vec::new() };
    if file.attrs.iter().any(marks_a_test) {
        return vec![1..=u32::MAX];
    }
    let mut finder = Finder(Vec::new());
    finder.visit_file(&file);
    finder.0
}

/// `#[test]`, a framework's own such as `#[tokio::test]`, `#[cfg(test)]` and `#[cfg(all(test, ..))]`.
pub(super) fn marks_a_test(attribute: &Attribute) -> bool {
    match &attribute.meta {
        Meta::List(list) if list.path.is_ident("cfg") => {
            let condition = list.tokens.to_string().replace(' ', "");
            condition == "test" || condition.starts_with("all(test,")
        }
        meta => meta.path().segments.last().is_some_and(|last| last.ident == "test"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_case_with_a_fixture_names_one() {
        assert_eq!(super::fixture_of("TEST_F( StoreTest , Opens) {"), Some("StoreTest"));
        assert_eq!(super::fixture_of("TEST(Store, Opens) {"), None);
    }

    #[test]
    fn test_items_are_found_however_they_are_laid_out() {
        let source = "static A: u8 = 0;\n#[cfg(test)]\nstatic B: u8 = 0;\nfn f() {}\n#[cfg(test)]\nmod m {\nuse a;\n}\n\
            #[cfg(not(test))] fn g() {}\nmod n { #[tokio::test(flavor = \"x\")] async fn h() {} }\n";
        assert_eq!(super::test_lines(source), [2..=3, 5..=8, 10..=10]);
    }
}
