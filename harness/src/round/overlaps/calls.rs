//! Groups the steps of one thread or task into calls: all that the code under test does for one place in test code.

use crate::round::parties::Parties;
use crate::round::trace::Step;
use crate::text::digest;

pub struct Call<'a> {
    /// The places in test code that led to it, outermost first. A worker has none.
    callers: Vec<u64>,
    pub steps: Vec<&'a Step>,
}

impl Call<'_> {
    /// All that a worker does counts as one call.
    pub fn is_a_workers(&self) -> bool {
        self.callers.is_empty() && self.steps[0].who.thread != 0
    }

    pub fn holds(&self, step: &Step) -> bool {
        self.steps.binary_search_by_key(&step.number, |own| own.number).is_ok()
    }
}

pub fn is_in_a_call(step: &Step, parties: &Parties) -> bool {
    !parties.is_direct(step) || parties.may_be_a_macros(step)
}

/// Calls from one place count as one, unless a step from elsewhere comes between.
pub fn calls_of<'a>(own: &[&'a Step], parties: &Parties) -> Vec<Call<'a>> {
    let (mut ended, mut open): (Vec<Call>, Vec<Call>) = Default::default();
    for step in own {
        let callers = callers_of(step, parties);
        // A future that is not being polled has not returned. Nor can a stack that is too deep show that a call has.
        let mut functions = step.calls.0.iter().map(|code| &code.frame.function);
        let is_polled = functions.any(|function| function.contains("::poll") || function.contains("block_on"));
        if !is_polled && !callers.is_empty() {
            ended.extend(open.extract_if(.., |call| !callers.starts_with(&call.callers)));
        }
        let is_too_deep = callers.is_empty() && step.who.thread == 0;
        match open.iter_mut().rfind(|call| call.callers == callers || is_too_deep) {
            _ if !is_in_a_call(step, parties) => {}
            Some(call) => call.steps.push(step),
            None => open.push(Call { callers, steps: vec![step] }),
        }
    }
    ended.extend(open);
    ended
}

fn callers_of(step: &Step, parties: &Parties) -> Vec<u64> {
    let in_tests = step.calls.outside_system().filter(|code| parties.is_test_code(code, step));
    let mut callers: Vec<_> = in_tests.map(|code| code.call_site).collect();
    if parties.may_be_a_macros(step) {
        // All of a macro has the line on which it is used.
        callers[0] = digest(format!("{:?}", step.calls.location()));
    }
    callers.reverse();
    callers
}
