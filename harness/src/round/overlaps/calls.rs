//! Groups the steps of one thread or task into calls: all that the code under test does for one place in test code.
//!
//! A test that works on the library's statics itself, as a macro of the library's does, stands in for the code under test.
//! Such steps of one function are an **inline** call. Only a line that just stores, as to a setting, is a call by itself.

use crate::protocol::Operation;
use crate::round::parties::Parties;
use crate::round::trace::Step;

pub struct Call<'a> {
    /// The places in test code that led to it, outermost first. A worker has none.
    callers: Vec<u64>,
    is_inline: bool,
    pub steps: Vec<&'a Step>,
}

impl Call<'_> {
    /// All that a worker does counts as one call.
    pub fn is_a_workers(&self) -> bool {
        self.callers.is_empty() && !self.is_inline && self.steps[0].who.thread != 0
    }

    fn only_stores_before(&self, next: &Step) -> bool {
        let stores = |step: &&Step| matches!(step.operation, Operation::Write | Operation::Store | Operation::Continue);
        self.is_inline && self.steps.iter().all(stores) && self.steps[0].calls.location() != next.calls.location()
    }

    /// For an inline call that reads what an earlier call has written: that write. The library has then handed its
    /// state out, and the two are one use of it.
    pub fn source_among<'s>(&self, earlier: &[&'s Step], parties: &Parties) -> Option<&'s Step> {
        let first = Some(self.steps[0]).filter(|first| self.is_inline && !first.operation.writes())?;
        let write = earlier.iter().rfind(|step| step.object == first.object && step.operation.writes() && !step.held);
        write.copied().filter(|write| !parties.is_direct(write))
    }

    pub fn holds(&self, step: &Step) -> bool {
        self.steps.binary_search_by_key(&step.number, |own| own.number).is_ok()
    }
}

/// Calls from one place count as one, unless a step from elsewhere comes between.
pub fn calls_of<'a>(own: &[&'a Step], parties: &Parties) -> Vec<Call<'a>> {
    let (mut ended, mut open): (Vec<Call>, Vec<Call>) = Default::default();
    for step in own {
        let in_tests = step.calls.outside_system().filter(|code| parties.is_test_code(code, step));
        let is_inline = parties.is_inline(step);
        let mut callers: Vec<_> = in_tests.skip(is_inline.into()).map(|code| code.call_site).collect();
        callers.reverse();
        ended.extend(open.extract_if(.., |call| call.only_stores_before(step)));
        // A future that is not being polled has not returned. Nor can a stack that is too deep show that a call has.
        let mut functions = step.calls.0.iter().map(|code| &code.frame.function);
        let is_polled = functions.any(|function| function.contains("::poll") || function.contains("block_on"));
        if !is_polled && (is_inline || !callers.is_empty()) {
            ended.extend(open.extract_if(.., |call| !callers.starts_with(&call.callers)));
        }
        let is_too_deep = callers.is_empty() && !is_inline && step.who.thread == 0;
        match open.iter_mut().rfind(|call| call.callers == callers && call.is_inline == is_inline || is_too_deep) {
            _ if !parties.is_in_a_call(step) => {}
            Some(call) => call.steps.push(step),
            None => open.push(Call { callers, is_inline, steps: vec![step] }),
        }
    }
    ended.extend(open);
    ended
}
