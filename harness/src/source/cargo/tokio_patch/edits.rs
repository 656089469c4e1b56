//! The lines that change in our copy of tokio. Each stays one line, so that panics and stacks name the original's.

/// The places where a file has been, a text in it, and what takes its place. There, `@old` stands for that text, and
/// `@ask` and `@tell` for the functions of `calls.rs.txt` with a `TaskCall`.
pub type Edit = (&'static [&'static str], &'static str, &'static str);

const SCHEDULER: &[&str] = &["runtime/scheduler/current_thread/mod.rs", "runtime/scheduler/current_thread.rs"];

pub const EDITS: [Edit; 21] = [
    (SCHEDULER, "self.tasks.pop_front()", "crate::racehorse::pick(&mut self.tasks)"),
    (&["task/local.rs"], "(*ptr).pop_front()", "crate::racehorse::pick(&mut *ptr)"),
    (
        SCHEDULER,
        "fn next_task(&mut self, handle: &Handle) -> Option<Notified> {",
        "@old if handle.shared.inject.len() > usize::from(self.tasks.is_empty()) && @ask(TakesRemoteTasks) { \
         while let Some(task) = handle.next_remote_task() { self.tasks.push_back(task); } }",
    ),
    (
        SCHEDULER,
        "for _ in 0..handle.shared.config.event_interval {",
        "for polled in 0..handle.shared.config.event_interval { \
         if polled > 0 && !core.tasks.is_empty() && @ask(Interrupts) { break; }",
    ),
    (
        &["task/coop/mod.rs", "runtime/coop.rs"],
        "let mut budget = cell.get();",
        "if cell.get().0.map_or(false, |left| left > 0) && @ask(UsesBudget) { cell.set(Budget(Some(0))); } @old",
    ),
    // A runtime's own wait for its pool at shutdown is no choice of the test's.
    (
        &["runtime/blocking/shutdown.rs"],
        "e.block_on(&mut self.rx)",
        "e.block_on(crate::task::unconstrained(&mut self.rx))",
    ),
    (&["runtime/task/mod.rs"], "let raw = RawTask::new::<T, S>(", "@tell(Spawns, id.as_u64()); @old"),
    (
        &["runtime/context.rs"],
        "fn set_current_task_id(id: Option<Id>) -> Option<Id> {",
        "@old @tell(Enters, id.map_or(0, |id| id.as_u64()));",
    ),
    // The two edits above need it.
    (&["runtime/task/id.rs"], "pub(crate) fn as_u64(&self)", "@old"),
    (&["runtime/task/core.rs"], "future.poll(&mut cx)", "crate::racehorse::poll(future, &mut cx)"),
    (SCHEDULER, "future.as_mut().poll(&mut cx)", "crate::racehorse::poll(future.as_mut(), &mut cx)"),
    (&["runtime/park.rs"], "f.as_mut().poll(&mut cx)", "crate::racehorse::poll(f.as_mut(), &mut cx)"),
    (&["future/maybe_done.rs"], "cx: &mut Context<'_>) -> Poll<Self::Output> {", "@old @ask(PollsABranch);"),
    (&["macros/join.rs"], "let mut futures = (", "let mut _is_beginning = true; @old"),
    (&["macros/try_join.rs"], "let mut futures = (", "let mut _is_beginning = true; @old"),
    (&["task/yield_now.rs"], "yielded = true;", "@old @ask(CallsYieldNow);"),
    (
        &["io/util/mem.rs"],
        "let max = self.buffer.remaining().min(buf.remaining());",
        "@old let max = match @tell(Reads, max as u64) as usize { \
         fewer if fewer > 0 && fewer == max => { cx.waker().wake_by_ref(); return Poll::Pending } fewer => max - fewer };",
    ),
    (
        &["runtime/builder.rs"],
        "pub fn build(&mut self) -> io::Result<Runtime> {",
        "@old let is_single = matches!(self.kind, Kind::CurrentThread); \
         if self.start_paused || !is_single || !cfg!(feature = \"rt-multi-thread\") { @ask(NeedsOneThread); } \
         #[cfg(feature = \"rt-multi-thread\")] \
         if @ask(Builds) && is_single { self.kind = Kind::MultiThread; self.worker_threads = Some(2); }",
    ),
    (
        &["runtime/runtime.rs"],
        "pub fn block_on<F: Future>(&self, future: F) -> F::Output {",
        "@old crate::racehorse::note_block_on::<F>();",
    ),
    (&["time/clock.rs"], "pub fn pause() {", "@old @ask(NeedsOneThread);"),
    (&["task/local.rs"], "pub fn new() -> LocalSet {", "@old @ask(NeedsOneThread);"),
];

const ROTATES: &str = "let mut skip = rotator.num_skip();";
const TURNS_BACK: &str =
    "@old let _poll = $crate::racehorse::Rotation(&mut _is_beginning, || for _ in 1..COUNT { rotator.num_skip(); });";
const ONCE_ROTATED: &str = "skip_next_time = if skip + 1 == COUNT { 0 } else { skip + 1 };";
const ONCE_TURNED_BACK: &str =
    "@old let first = skip; let _poll = $crate::racehorse::Rotation(&mut _is_beginning, || skip_next_time = first);";

/// A tokio may lack these lines. Not each one rotates a `join!`, and the others only give a schedule its rows.
pub const OPTIONAL: [Edit; 7] = [
    (&["macros/join.rs"], ROTATES, TURNS_BACK),
    (&["macros/try_join.rs"], ROTATES, TURNS_BACK),
    (&["macros/join.rs"], ONCE_ROTATED, ONCE_TURNED_BACK),
    (&["macros/try_join.rs"], ONCE_ROTATED, ONCE_TURNED_BACK),
    (&["runtime/task/waker.rs"], "unsafe fn clone_waker(ptr: *const ()) -> RawWaker {", "@old @ask(Awaits);"),
    (&["runtime/task/harness.rs"], "pub(super) fn remote_abort(&self) {", "@old @ask(Aborts);"),
    (
        &["macros/select.rs"],
        "($bind)) => $handle,",
        "($bind)) => { $crate::racehorse::selects($crate::count!($($skip)*)); $handle },",
    ),
];
