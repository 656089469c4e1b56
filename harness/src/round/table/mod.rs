//! Turns a trace into the few rows that show its bug.
//!
//! 1. Steps are kept if their object is contested, or if they wait or wake: see `meetings`.
//! 2. Each gets the lines that a reader knows it by: see `lines`.
//! 3. One thread's steps at one line become one row. So does whatever a runtime or a collector does in between.
//! 4. The rows end where the test fails. Only a step that decides the failure by coming too late follows: see `deciding`.
//! 5. Rows are dropped until the table fits: see `shorten`.

mod deciding;
mod draft;
mod lines;
mod meetings;
mod shorten;
mod words;

use super::deviations::{About, Remark};
use super::labels::Labels;
use super::trace::{Ending, Step};
use super::usage::Usages;
use crate::model::{Row, ScheduleTable};
use crate::protocol::{Operation, Segment};
use draft::{Draft, Weight, append};
use lines::{Sources, Whereabouts};
use meetings::Meetings;

pub struct Table<'a> {
    /// They may go on past the ending.
    pub steps: &'a [Step],
    pub remarks: &'a [&'a Remark],
    pub usages: &'a Usages,
    pub labels: &'a Labels,
    pub ending: Ending<'a>,
    pub copies: u32,
    /// The one that the round took, packed.
    pub schedule: Option<&'a [u64]>,
}

impl Table<'_> {
    pub fn build(&self) -> ScheduleTable {
        let mut drafts = self.drafts();
        let left_out = shorten::shorten(&mut drafts);
        let steps: Vec<Row> = drafts.into_iter().map(Draft::finish).collect();
        let mut threads: Vec<String> = Vec::new();
        for step in &steps {
            threads.extend((!threads.contains(&step.thread)).then(|| step.thread.clone()));
        }
        let taken = self.schedule.into_iter().flatten();
        let preemptions = taken.filter(|word| Segment::unpack(**word).until.is_some()).count();
        let of_tasks = self
            .steps
            .iter()
            .filter(|step| matches!(step.operation, Operation::Yield | Operation::Reorder | Operation::NewWaker));
        ScheduleTable {
            copies: self.copies,
            threads,
            switches: preemptions + of_tasks.count(),
            steps,
            left_out: left_out.steps,
            switches_left_out: left_out.switches,
            ..ScheduleTable::default()
        }
    }

    fn drafts(&self) -> Vec<Draft> {
        let (mut sources, mut drafts) = (Sources::default(), Vec::<Draft>::new());
        let (meetings, deciding) = (Meetings::of(self.steps), deciding::find(self.steps, &self.ending));
        let end = self.ending.steps_before;
        for number in 0..=self.steps.len() {
            for remark in self.remarks.iter().filter(|remark| remark.steps_before == number && number <= end) {
                self.add_remark(remark, &mut drafts, &mut sources);
            }
            if let Some((who, task)) = self.ending.who.filter(|_| number == end) {
                let failure = self.ending.failure;
                let own = failure.location.as_ref().map(|at| sources.line(at));
                let (thread, verb) = (self.labels.of_task(who, task), format!("fails ({})", failure.kind));
                let draft = Draft::new(thread, verb, Whereabouts { own, ..Whereabouts::default() });
                drafts.push(Draft { weight: Weight::Deciding, ..draft });
            }
            let Some(step) = self.steps.get(number) else { break };
            if let Some(remark) = deciding.get(&number) {
                let mut draft = self.draft(step, &meetings, &mut sources);
                // It takes the place of the steps that led up to it at its line.
                drafts.pop_if(|last| last.is_at(&draft) && last.verbs == draft.verbs);
                (draft.weight, draft.row.remark) = (Weight::Deciding, remark.clone());
                drafts.push(draft);
            } else if number < end && (step.held || self.is_telling(step, &meetings)) {
                append(&mut drafts, self.draft(step, &meetings, &mut sources));
            }
        }
        drafts
    }

    fn draft(&self, step: &Step, meetings: &Meetings, sources: &mut Sources) -> Draft {
        let shown = if step.held { self.what_was_put_off(step, meetings) } else { step };
        let whereabouts = sources.whereabouts_of(shown);
        let verb = words::describe(shown, step.held, &whereabouts);
        let mut draft = Draft::new(self.labels.of_task(step.who, step.task), verb, whereabouts);
        if step.held {
            (draft.row.held, draft.weight) = (true, Weight::Forced);
        } else if step.operation == Operation::Abort {
            draft.weight = Weight::Forced;
        } else if meetings.communicating.contains(&step.number) || step.is_of_a_task() {
            draft.weight = Weight::Communicates;
        } else if step.calls.is_in_machinery() {
            draft.weight = Weight::Machinery;
        } else if !draft.row.inside.is_empty() {
            // Of a dependency's lines, only those that another thread met are worth telling apart.
            (draft.row.inside, draft.verbs) = (Vec::new(), Vec::from_iter(words::called_function(step)));
        }
        draft
    }

    fn add_remark(&self, remark: &Remark, drafts: &mut Vec<Draft>, sources: &mut Sources) {
        let own = self.steps[..remark.steps_before].last().filter(|step| step.who == remark.who);
        let thread = self.labels.of_task(remark.who, own.map_or(0, |step| step.task));
        // It takes the place of its own step's verb.
        let is_its_own = |step: &&Step| !step.held && step.calls.location() == remark.calls.location();
        let own = own.filter(is_its_own).filter(|_| !matches!(remark.about, About::Free | About::Time));
        let name = own.map(words::object_name).unwrap_or_default();
        let mut draft = Draft::new(thread, format!("{} {name}", remark.operation), sources.whereabouts(&remark.calls));
        if let Some(last) = drafts.last_mut().filter(|last| own.is_some() && last.is_at(&draft)) {
            last.verbs.pop();
            drafts.pop_if(|last| last.verbs.is_empty());
        }
        draft.row.remark = remark.text.clone();
        draft.weight = if remark.about.is_of_one_finding() { Weight::Deciding } else { Weight::Forced };
        drafts.push(draft);
    }

    /// A thread that is held back just after one step is better shown before the next that matters.
    fn what_was_put_off<'s>(&'s self, held: &'s Step, meetings: &Meetings) -> &'s Step {
        let later = self.steps[held.number + 1..].iter().filter(|step| step.actor() == held.actor());
        let next = later.take_while(|step| !step.held).find(|step| self.is_telling(step, meetings));
        next.filter(|next| {
            held.operation == Operation::Continue || held.operation == Operation::Io && next.io.is_some()
        })
        .unwrap_or(held)
    }

    fn is_telling(&self, step: &Step, meetings: &Meetings) -> bool {
        let is_among = |targets: &std::collections::HashSet<_>| step.target().is_some_and(|own| targets.contains(&own));
        let usage = step.object.as_ref().and_then(|object| self.usages.by_object.get(object));
        let synchronises = matches!(step.operation, Operation::Wait | Operation::Wake | Operation::Sleep);
        let is_shared = usage.is_some_and(|usage| usage.is_contested)
            || synchronises
            || step.io.is_some() && (step.waits() || is_among(&meetings.shared_channels));
        let is_routine = step.is_thread_machinery() || step.is_bookkeeping() && !is_among(&meetings.watched_counts);
        step.calls.location().is_some()
            && step.who.copy.is_some()
            && !step.is_cleanup
            && (matches!(step.operation, Operation::Spawn | Operation::Fork)
                || step.is_of_a_task() && step.calls.project_location().is_some()
                || is_shared && !is_routine)
    }
}
