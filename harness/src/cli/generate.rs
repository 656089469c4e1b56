//! `cargo racehorse generate`: prints the tests that `--api` runs, to keep and edit.

use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::plan::options::{Effort, Selection};
use crate::status;
use crate::text::did_you_mean;
use clap::Args;

#[derive(Args)]
pub struct Options {
    /// Only these types, each by its name or its path without the crate
    #[arg(value_name = "TYPE")]
    types: Vec<String>,
    #[command(flatten)]
    selection: Selection,
}

fn is_named(test: &str, wanted: &str) -> bool {
    test == wanted || test.ends_with(&format!("::{wanted}"))
}

pub fn run(options: &Options) -> Result<u8> {
    let plan = Plan::list(&Selection { api: true, ..options.selection.clone() }, &Effort::default())?;
    let mut targets: Vec<_> =
        plan.jobs.iter().map(|job| &job.group.target).filter(|it| it.generated.is_some()).collect();
    targets.dedup_by(|one, other| one.is(other));
    let names = || targets.iter().flat_map(|target| &target.tests).map(|test| &*test.name);
    if let Some(unknown) = options.types.iter().find(|wanted| !names().any(|name| is_named(name, wanted))) {
        let is_about_it = |gap: &&crate::model::NotChecked| gap.what.split([':', ' ']).any(|word| word == unknown);
        let why = plan.not_checked.iter().find(is_about_it).map(|gap| format!(": {}", gap.reason));
        return Err(Error::Usage(format!(
            "there is no test for `{unknown}`{}",
            why.unwrap_or_else(|| did_you_mean(unknown, names()))
        )));
    } else if targets.is_empty() {
        plan.not_checked.iter().for_each(|gap| status::say("not checked", &format!("{}: {}", gap.what, gap.reason)));
        return Ok(4);
    }
    let mut chosen = Vec::new();
    for target in targets {
        let mut generated = target.generated.clone().unwrap_or_default();
        generated
            .tests
            .retain(|test| options.types.is_empty() || options.types.iter().any(|it| is_named(&test.name, it)));
        chosen.extend((!generated.tests.is_empty()).then_some((&target.source, generated)));
    }
    match &chosen[..] {
        [(_, generated)] => status::to_stdout(&generated.pieces().concat()),
        _ => {
            let packages: Vec<_> = chosen.iter().map(|(package, _)| package.as_str()).collect();
            return Err(Error::Usage(format!("the tests are those of {}; choose one with -p", packages.join(" and "))));
        }
    }
    Ok(0)
}
