//! Catch2, versions 2 and 3.

use super::Outcome;
use super::framework::{Case, ask};
use crate::launcher::Binary;

/// The status of a run whose cases were all skipped. Older versions also exit with it after four failures.
pub const ALL_SKIPPED: i32 = 4;

/// The options that take no value. Any other does, as a rule also one that the program's own `main` adds.
const SWITCHES: &str = "-? -h --help -s --success -b --break -e --nothrow -i --invisibles -a --abort -# \
    --filenames-as-tags -l --list-tests -t --list-tags --list-reporters --list-listeners --list-test-names-only \
    --libidentify --skip-benchmarks --benchmark-no-analysis --allow-running-no-tests";
/// Beside the test specs, these choose among the cases.
const SELECTING: [&str; 4] = ["-f", "--input-file", "--shard-count", "--shard-index"];
/// These change what is printed, or where to.
const REPORTING: [&str; 8] = ["-r", "--reporter", "-o", "--out", "-v", "--verbosity", "--use-colour", "--colour-mode"];

/// A command line, sorted by what its words are for.
#[derive(Default)]
pub struct Arguments {
    pub selecting: Vec<String>,
    pub reporting: Vec<String>,
    pub others: Vec<String>,
}

impl Arguments {
    pub fn of(words: &[String]) -> Self {
        let (mut sorted, mut words) = (Self::default(), words.iter().peekable());
        while let Some(word) = words.next() {
            let name = word.split(['=', ':', ' ']).next().unwrap_or_default();
            let list = match name {
                _ if !name.starts_with('-') || SELECTING.contains(&name) => &mut sorted.selecting,
                _ if REPORTING.contains(&name) => &mut sorted.reporting,
                _ => &mut sorted.others,
            };
            // Short options can be joined, as in `-sa`.
            let last = if name.starts_with("--") {
                name.to_owned()
            } else {
                name.chars().last().map(|c| format!("-{c}")).unwrap_or_default()
            };
            let takes_the_next = name.starts_with('-') && name == word && !SWITCHES.split(' ').any(|it| it == last);
            list.push(word.clone());
            list.extend(words.next_if(|next| takes_the_next && !next.starts_with('-')).cloned());
        }
        sorted
    }
}

/// A case's name takes the place of all that selects. Added to it, the name would narrow only the last part of a spec
/// such as `[a],[b]`, and a shard would be taken of that one case.
pub fn cases(binary: &Binary) -> Option<Vec<Case>> {
    let Arguments { selecting, mut others, .. } = Arguments::of(&binary.arguments);
    // In a random order, which is the default of newer versions, the seed decides what a shard holds.
    if !others.iter().any(|word| word.starts_with("--rng-seed")) {
        others.splice(..0, ["--rng-seed".to_owned(), "1".to_owned()]);
    }
    let list = |selection: &[String]| listed(&Binary { arguments: [selection, &others].concat(), ..binary.clone() });
    let cases = list(&selecting)?;
    // A spec that was taken for the value of an unknown option would still select.
    let selects_alone = |case: &Case| {
        list(&case.arguments)
            .is_some_and(|found| !found.is_empty() && found.iter().all(|it| it.name.eq_ignore_ascii_case(&case.name)))
    };
    (binary.arguments.is_empty() || cases.first().is_none_or(selects_alone)).then_some(cases)
}

fn listed(binary: &Binary) -> Option<Vec<Case>> {
    // The full listing folds long names, and the bare one could be any output. Each makes up for the other.
    let full = ask(binary, &["--list-tests"])?;
    let last = full.lines().rfind(|line| !line.is_empty()).filter(|line| line.contains("test case"))?;
    let count: usize = last.split(' ').next()?.parse().ok()?;
    let of_each_version: [&[&str]; 2] = [&["--list-test-names-only"], &["--list-tests", "--verbosity", "quiet"]];
    of_each_version.into_iter().find_map(|arguments| {
        let cases: Vec<_> = ask(binary, arguments)?.lines().filter(|line| !line.is_empty()).map(case).collect();
        (cases.len() == count).then_some(cases)
    })
}

fn case(line: &str) -> Case {
    let quoted = line.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).filter(|name| name.starts_with('#'));
    let name = quoted.unwrap_or(line);
    let mut pattern = String::new();
    for character in name.chars() {
        if "\\,[]*\"~".contains(character) || pattern.is_empty() && character == '-' {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    Case { name: name.to_owned(), arguments: vec![pattern], ..Case::default() }
}

pub fn read_without_failure(printed: &str) -> Option<Outcome> {
    if printed.lines().any(|line| line == "No tests ran") {
        return Some(Outcome::NotRun);
    }
    let totals = printed.lines().find_map(|line| line.strip_prefix("test cases:"))?;
    let (all, rest) = totals.split_once('|')?;
    (rest.trim() == format!("{} skipped", all.trim())).then(|| Outcome::Skipped("it calls SKIP".to_owned()))
}
