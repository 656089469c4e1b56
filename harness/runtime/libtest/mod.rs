//! The stand-in for the `test` crate: the names that `rustc --test` generates code against.

mod standalone;

use crate::os::{board, launcher};
use crate::panics::{self, Failure};
use crate::protocol::{Event, Position};
use crate::round::{self, Function, Tests};
pub use std::hint::black_box;
pub use std::process::ExitCode;
use std::process::Termination;

pub use TestFn::{StaticBenchFn, StaticTestFn};
pub use TestName::StaticTestName;

pub enum TestName {
    StaticTestName(&'static str),
}

pub enum TestFn {
    StaticTestFn(fn() -> Result<(), String>),
    StaticBenchFn(fn(&mut Bencher) -> Result<(), String>),
}

pub enum ShouldPanic {
    No,
    Yes,
    YesWithMessage(&'static str),
}

pub enum TestType {
    UnitTest,
    IntegrationTest,
    DocTest,
    Unknown,
}

pub struct TestDesc {
    pub name: TestName,
    pub ignore: bool,
    pub ignore_message: Option<&'static str>,
    pub source_file: &'static str,
    pub start_line: usize,
    pub start_col: usize,
    pub end_line: usize,
    pub end_col: usize,
    pub compile_fail: bool,
    pub no_run: bool,
    pub should_panic: ShouldPanic,
    pub test_type: TestType,
}

pub struct TestDescAndFn {
    pub desc: TestDesc,
    pub testfn: TestFn,
}

/// Runs a benchmark's body once, as `cargo test` does.
pub struct Bencher {
    pub bytes: u64,
}

impl Bencher {
    pub fn iter<T, F: FnMut() -> T>(&mut self, mut body: F) {
        black_box(body());
    }
}

pub mod bench {
    pub use super::{Bencher, black_box};
}

pub fn assert_test_result<T: Termination>(result: T) -> Result<(), String> {
    if is_success(result.report()) { Ok(()) } else { Err("the test returned an error".to_owned()) }
}

/// `ExitCode` has no `==` in the oldest Rust that tests may use.
fn is_success(code: ExitCode) -> bool {
    // SAFETY: on Unix it wraps one byte, and `transmute` would not compile if it had another size.
    let [code, success] = [code, ExitCode::SUCCESS].map(|code| unsafe { std::mem::transmute::<ExitCode, u8>(code) });
    code == success
}

/// Tells the supervisor that a binary's `main` leads here, and which build of the runtime it holds. The linker drops
/// the section from a binary whose own test framework only borrows a type of ours.
#[link_section = "racehorse_id"]
static ID: [u8; 16] = match option_env!("RACEHORSE_RUNTIME_ID") {
    Some(id) => match id.as_bytes().first_chunk() {
        Some(digits) => *digits,
        None => panic!("the runtime's id has 16 digits"),
    },
    None => [0; 16],
};

pub fn test_main_static(tests: &[&TestDescAndFn]) {
    black_box(&ID);
    let mut tests = tests.to_vec();
    tests.sort_by_key(|test| test.name());
    if !board::attach() {
        return standalone::main(&tests);
    }
    if !launcher::is_single_round() {
        for test @ TestDescAndFn { desc, .. } in &tests {
            let position = Position { file: desc.source_file, line: desc.start_line as u32 };
            let listed = Event::Test { name: test.name(), position, ignored: desc.ignore, reason: desc.ignore_message };
            if !board::attached().log(&listed) {
                board::fault("the binary has more tests than can be listed");
            }
        }
    }
    round::serve(&SortedTests(tests))
}

/// The entry point that newer compilers call.
pub fn test_main_env_args(tests: &[&TestDescAndFn]) -> ExitCode {
    test_main_static(tests);
    ExitCode::SUCCESS
}

pub use test_main_env_args as test_main_env_args_abort;
pub use test_main_static as test_main_static_abort;

struct SortedTests<'a>(Vec<&'a TestDescAndFn>);

impl Tests for SortedTests<'_> {
    fn find(&self, name: &str) -> Result<Box<dyn Function + '_>, String> {
        match self.0.binary_search_by_key(&name, |test| test.name()) {
            Ok(index) => Ok(Box::new(self.0[index])),
            Err(_) => Err(format!("this build has no test named `{name}`")),
        }
    }

    fn stack_size_of_a_copy(&self) -> usize {
        256 << 10
    }
}

impl TestDescAndFn {
    fn name(&self) -> &'static str {
        let StaticTestName(name) = self.desc.name;
        name
    }
}

impl Function for &TestDescAndFn {
    fn call(&self) -> Result<(), Failure> {
        let ended = std::panic::catch_unwind(|| match self.testfn {
            StaticTestFn(test) => test(),
            StaticBenchFn(bench) => bench(&mut Bencher { bytes: 0 }),
        });
        match (ended, &self.desc.should_panic) {
            (Ok(result), ShouldPanic::No) => result.map_err(Failure::saying),
            (Ok(_), _) => Err(Failure::saying("the test did not panic as expected".to_owned())),
            (Err(payload), ShouldPanic::No) => Err(Failure::caught(&*payload)),
            (Err(payload), ShouldPanic::YesWithMessage(expected))
                if !panics::text_of(&*payload).is_some_and(|text| text.contains(expected)) =>
            {
                let failure = Failure::caught(&*payload);
                Err(Failure {
                    message: format!("expected a panic with {expected:?}, got: {}", failure.message),
                    ..failure
                })
            }
            (Err(_), _) => Ok(()),
        }
    }

    fn thread_name(&self) -> Option<&str> {
        Some(self.name())
    }
}
