//! From a check's ledgers to the result that the reports show.

use super::mutant::Survey;
use super::pairs::Pairs;
use super::token::Token;
use crate::ledger::{Cause, Ledger, Margin, Partner};
use crate::model::{Callers, Engine, Failure, Footprint, FoundBy, Gap, NotChecked, Rule, Stop, Verdict};
use crate::plan::Job;
use crate::report::{self, Coverage, EngineResult, TestResult};
use crate::suite::values::Day;
use crate::triage::Case;
use crate::verdict::{self, Finding, SetAside, Sifted};
use std::time::Duration;

const LOOM_ADVICE: &str =
    "loom's search is the same each time; set LOOM_LOG=trace and LOOM_LOCATION=1 to see its steps";

/// A test's result, and what it adds to the rest of the report.
pub struct Checked {
    pub result: TestResult,
    /// Each data race is one here, though the result may show several as one.
    pub findings: Vec<Finding>,
    pub not_checked: Vec<NotChecked>,
    /// The index of each suppression that hid a report, and how many.
    pub suppressed: Vec<(usize, u64)>,
    /// What other tests did wrong beside this one, by their ids.
    pub for_others: Vec<(String, Finding)>,
    pub footprint: Option<Footprint>,
    /// One for each search of `explore`'s.
    pub callers: Vec<Callers>,
    /// For `mutate`, in the place of its own search's callers.
    pub survey: Option<Survey>,
    /// `--max-time` ended a search of its, or came before any.
    pub ran_out_of_time: bool,
    stop: Option<Stop>,
}

impl Checked {
    pub(super) fn new(job: &Job, case: Case, pairs: Pairs, stop: Option<Stop>) -> Self {
        let (own, footprint, untried_pairs) =
            (case.ledger, case.profile.footprint, pairs.partners.map(|left| left.len() as u64));
        let pairs: Vec<_> = pairs.courses.into_iter().map(|(_, course)| course.case.ledger).collect();
        let Sifted { findings, set_aside } = verdict::sift(&own, &pairs, job.lists());
        let all = || [&own].into_iter().chain(&pairs);
        let notes = all().flat_map(|ledger| {
            let with = ledger.partner.as_ref().map(|partner| format!("with {}, ", partner.name)).unwrap_or_default();
            ledger.notes.iter().map(move |note| format!("{with}{note}"))
        });
        let engines = own.searches.iter().map(|search| EngineResult {
            name: search.engine,
            rounds: search.rounds,
            complete: search.is_complete(),
            stopped: search.stopped.to_string(),
            covered: search.covered,
        });
        let is_the_margins = |item: &SetAside| {
            item.rule == Rule::Margin
                && own.margin.as_ref().is_some_and(|margin| margin.failure.reads_as(&item.failure))
        };
        let mut result = TestResult {
            runs: all().map(|ledger| ledger.runs).sum(),
            seconds: own.stopwatch.elapsed().as_secs_f64(),
            shares_state: footprint.as_ref().map(Footprint::can_race),
            engines: engines.collect(),
            pairs: untried_pairs.map(|untried| report::Pairs { tried: pairs.len() as u64, untried }),
            set_aside: set_aside.iter().filter(|item| !is_the_margins(item)).map(public_set_aside).collect(),
            margin: own.margin.as_ref().map(|margin| public_margin(job, margin)),
            notes: notes.collect(),
            ..TestResult::unchecked(job)
        };
        result.engines.sort_by_key(|engine| engine.name);
        let suppressed =
            set_aside.iter().filter_map(|item| Some((job.lists().suppression_of(&item.failure)?, item.count)));
        let mut checked = Self {
            ran_out_of_time: false,
            survey: None,
            result,
            findings,
            not_checked: all().flat_map(not_checked).collect(),
            suppressed: suppressed.collect(),
            for_others: set_aside.iter().filter_map(|item| for_the_partner(job, item)).collect(),
            footprint,
            callers: all().filter_map(|ledger| ledger.callers.clone()).collect(),
            stop,
        };
        checked.decide(job);
        checked
    }

    /// Takes a failure that this test had in another's check, unless its own check found the same.
    pub fn take_over(&mut self, job: &Job, finding: Finding) {
        let is_known = self.findings.iter().any(|known| {
            known.failure.is_like(&finding.failure) && !job.lists().tell_apart(&known.failure, &finding.failure)
        });
        if !is_known {
            self.findings.push(finding);
            self.decide(job);
        }
    }

    fn decide(&mut self, job: &Job) {
        let today = Day::today();
        // What fails the gate comes first, and of that the best explained.
        self.findings.sort_by_key(|finding| {
            let is_covered = verdict::covering_entry(&job.xfails, finding, today).is_some();
            (finding.verdict == Verdict::Unrepeatable, is_covered, finding.replay.is_none(), finding.found_after)
        });
        let decision = verdict::decide(self.stop.as_ref(), &self.findings, &job.xfails, today);
        tracing::debug!(
            "its verdict is {}, from {} and {} set aside",
            decision.verdict,
            crate::text::count(self.findings.len(), "finding"),
            self.result.set_aside.len()
        );
        let result = &mut self.result;
        (result.verdict, result.fails_gate, result.reason) = (decision.verdict, decision.fails_gate, decision.reason);
        result.deny(&job.deny, &mut self.not_checked);
        let is_covered = |finding: &Finding| verdict::covering_entry(&job.xfails, finding, today).is_some();
        let groups = verdict::by_missing_lock(&job.name, &self.findings, is_covered);
        result.findings = groups.iter().map(|group| public_group(job, group, today)).collect();
    }
}

fn not_checked(ledger: &Ledger) -> Vec<NotChecked> {
    let name = &ledger.name;
    let mut items = ledger.not_checked.clone();
    for search in &ledger.searches {
        for ((gap, reason), rounds) in &search.gaps {
            let what = match gap {
                Gap::HaltOnError => format!("what {name} does after the sanitizer's first report"),
                _ => format!("some schedules of {name}"),
            };
            items.push(NotChecked::new(*gap, what, format!("in {rounds} of {} rounds, {reason}", search.rounds)));
        }
    }
    items
}

fn for_the_partner(job: &Job, item: &SetAside) -> Option<(String, Finding)> {
    let owner = item.partner.as_ref().filter(|_| item.rule == Rule::Pair && item.failure.of_partner)?;
    let finding = Finding {
        failure: Failure { of_partner: false, ..item.failure.clone() },
        found_by: item.found_by,
        partner: Some(Partner { name: job.name.clone(), id: job.id.clone(), starts_threads: false }),
        verdict: Verdict::Race,
        count: item.count,
        headline_varies: true,
        round_number: 1,
        found_after: Duration::ZERO,
        cause: Cause::default(),
        replay: None,
    };
    Some((owner.id.clone(), finding))
}

/// The first of several data races stands for the rest.
fn public_group(job: &Job, group: &[&Finding], today: Day) -> report::Finding {
    let mut first = public_finding(job, group[0], today);
    if group.len() > 1 {
        first.also = group[1..].iter().map(|race| public_finding(job, race, today)).collect();
        first.suite_entry = first.suite_entry.map(|_| verdict::entry_for_races(&job.name, group).to_string());
    }
    first
}

fn public_finding(job: &Job, finding: &Finding, today: Day) -> report::Finding {
    let failure = finding.replay.as_ref().map_or(&finding.failure, |replay| &replay.failure);
    let (token, is_on_repeat) = (Token::of(job, finding), finding.verdict == Verdict::Unrepeatable);
    let entry = verdict::covering_entry(&job.xfails, finding, today);
    let is_of_a_model = finding.found_by == FoundBy::Engine(Engine::Loom) && token.is_some();
    report::Finding {
        engine: finding.found_by.to_string(),
        kind: failure.kind,
        message: failure.message.clone(),
        count: finding.count,
        location: failure.location.clone(),
        at: finding.failure.places.iter().map(ToString::to_string).collect(),
        verdict: Some(finding.verdict),
        found_after_seconds: finding.found_after.as_secs_f64(),
        found_at_round: Some(finding.round_number),
        replay: token.as_ref().map(Token::encode),
        command: token.map(|token| token.command(job)),
        with: finding.partner.as_ref().map(|partner| partner.name.clone()),
        with_id: finding.partner.as_ref().map(|partner| partner.id.clone()),
        conflict: finding.cause.is_conflict,
        on_repeat: is_on_repeat,
        shared: finding.cause.objects.clone(),
        advice: (failure.advice.as_deref())
            .filter(|_| !finding.cause.is_conflict)
            .or(finding.cause.advice)
            .or(is_of_a_model.then_some(LOOM_ADVICE))
            .map(str::to_owned),
        suite_entry: (!is_on_repeat).then(|| verdict::entry_for(&job.name, &[finding], None).to_string()),
        xfail: entry.map(|entry| if entry.is_broad() { Coverage::Broad } else { Coverage::Narrow }),
        schedule: finding.replay.as_ref().map(|replay| replay.table.clone()),
        stacks: failure.stacks.clone(),
        output: failure.output.clone(),
        also: Vec::new(),
    }
}

fn public_margin(job: &Job, Margin { setup, failure, reliance }: &Margin) -> report::Margin {
    let token = Token::of_round(job, setup, failure);
    report::Margin {
        seconds: setup.stall().as_secs_f64(),
        thread: reliance.thread.clone(),
        waited_at: reliance.waited_at.clone(),
        stalled_at: reliance.stalled_at.clone(),
        message: failure.message.clone(),
        location: failure.location.clone(),
        replay: token.encode(),
        command: token.command(job),
    }
}

fn public_set_aside(item: &SetAside) -> report::SetAside {
    report::SetAside {
        kind: item.failure.kind,
        message: item.failure.message.clone(),
        location: item.failure.location.clone(),
        count: item.count,
        rule: item.rule.to_string(),
        evidence: item.evidence.clone(),
        with: item.partner.as_ref().map(|partner| partner.name.clone()),
    }
}
