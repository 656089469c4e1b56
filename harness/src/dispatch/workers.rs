//! Hands the tests to a few workers. Under `--max-time` it goes round them: each test gets its first rounds, and then
//! those that want more get equal parts of the time that is left. A slow test's first rounds wait for the others'.

use crate::check::{Checked, Paused, Progress, Share, check};
use crate::interrupt;
use crate::plan::Plan;
use crate::report::TestResult;
use crate::round::Worker;
use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// After `--max-time`, a failure that has just been met gets so long for its experiments and its replay.
const GRACE: Duration = Duration::from_secs(3);
/// A shorter share would go to starting up.
const SHORTEST_SHARE: Duration = Duration::from_millis(200);

/// The least time in which a test may try to get its first rounds. It grows with each try.
const SHORTEST_SLICE: Duration = Duration::from_millis(400);

struct Queue {
    /// Tests that have had no round go first, and of those the quickest.
    fresh: VecDeque<Task>,
    paused: VecDeque<Task>,
}

struct Task {
    /// The test's, in the selection.
    place: usize,
    turns: u32,
    earlier: Option<Box<Paused>>,
}

impl Task {
    fn has_had_a_round(&self) -> bool {
        self.earlier.as_ref().is_some_and(|paused| !paused.is_put_off)
    }

    /// In which it can get its first rounds.
    fn least_slice(&self) -> Duration {
        let needed = self.earlier.as_ref().map_or(Duration::ZERO, |paused| paused.time_for_controls());
        needed + SHORTEST_SLICE * 4u32.saturating_pow(self.turns)
    }
}

impl Queue {
    /// With how many others of its kind wait.
    fn take(&mut self) -> Option<(Task, usize)> {
        let line = if self.fresh.is_empty() { &mut self.paused } else { &mut self.fresh };
        Some((line.pop_front()?, line.len()))
    }

    fn put_back(&mut self, task: Task) {
        if task.has_had_a_round() {
            return self.paused.push_back(task);
        }
        let quicker = self.fresh.partition_point(|other| other.least_slice() <= task.least_slice());
        self.fresh.insert(quicker, task);
    }
}

/// Each result comes with its place in `selected`, in no particular order.
pub fn check_all(
    plan: &Plan,
    selected: &[usize],
    on_result: impl Fn(usize, &TestResult) + Sync,
) -> Vec<(usize, Checked)> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let workers = plan.effort.jobs.map_or(cores, |jobs| jobs.0 as usize).min(selected.len());
    let end = plan.effort.max_time.map(|time| Instant::now() + time.0);
    interrupt::set_deadline(end.map(|end| end + GRACE));
    let fresh = (0..selected.len()).map(|place| Task { place, turns: 0, earlier: None }).collect();
    let queue = Mutex::new(Queue { fresh, paused: VecDeque::new() });
    let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let take = || lock().take();
    // A launcher dies with the thread that started it, so each worker is a thread for the whole run.
    let work = || {
        let (mut worker, mut results) = (Worker::default(), Vec::new());
        while let Some((task, waiting)) = take() {
            let (place, job) = (task.place, &plan.jobs[selected[task.place]]);
            let is_over = end.is_some_and(|end| Instant::now() >= end) || interrupt::reason().is_some();
            let share = end.map(|end| share(end, &task, waiting.div_ceil(workers)));
            let checked = match task.earlier {
                Some(paused) if is_over && !paused.is_put_off => paused.finish(job, plan.seed),
                earlier => match check(plan, job, &mut worker, share, earlier.map(|paused| *paused)) {
                    Progress::Done(checked) => *checked,
                    Progress::Paused(paused) => {
                        lock().put_back(Task { place, turns: task.turns + 1, earlier: Some(paused) });
                        continue;
                    }
                },
            };
            on_result(place, &checked.result);
            results.push((place, checked));
        }
        results
    };
    let results = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        let ended = workers.into_iter().map(|worker| worker.join());
        ended.flat_map(|results| results.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    interrupt::set_deadline(None);
    results
}

/// `waiting` others of its kind may come to the same worker.
fn share(end: Instant, task: &Task, waiting: usize) -> Share {
    let now = Instant::now();
    let fair = end.saturating_duration_since(now) / (waiting + 1) as u32;
    if task.has_had_a_round() {
        return Share::Until(end.min(now + fair.max(SHORTEST_SHARE)));
    }
    Share::FirstRounds { unless_after: now + fair / 2, slice_ends: now + fair.max(task.least_slice()) }
}
