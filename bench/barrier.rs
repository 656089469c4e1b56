//! The plain way to stress a test: ten threads behind one barrier, twenty runs each, in one process.
//! It stands in for the `test` crate, so that it runs the same unedited tests as racehorse does.

use std::sync::Barrier;

pub struct StaticTestName(pub &'static str);
pub struct StaticTestFn(pub fn() -> Result<(), String>);

pub enum ShouldPanic {
    No,
}

pub enum TestType {
    UnitTest,
    Unknown,
}

pub struct TestDesc {
    pub name: StaticTestName,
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
    pub testfn: StaticTestFn,
}

pub fn assert_test_result((): ()) -> Result<(), String> {
    Ok(())
}

/// Takes a test's name, and then `fresh` to give each run a new thread and a barrier, as a round does.
pub fn test_main_static(tests: &[&TestDescAndFn]) {
    let arguments: Vec<String> = std::env::args().collect();
    let test = tests.iter().find(|test| test.desc.name.0 == arguments[1]).expect("no such test").testfn.0;
    std::panic::set_hook(Box::new(|_| std::process::exit(1)));
    let barrier = Barrier::new(10);
    let line_up_and_run = |runs| {
        barrier.wait();
        (0..runs).for_each(|_| test().unwrap());
    };
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| match arguments.get(2) {
                None => line_up_and_run(20),
                Some(_) => (0..20).for_each(|_| scope.spawn(|| line_up_and_run(1)).join().unwrap()),
            });
        }
    });
}
