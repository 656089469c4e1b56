//! Writes a program as Rust, for the user to paste into a test.

use super::Api;
use super::program::{Call, Home, Part, Program};
use super::signature::{Access, Need};

/// The call's expression, such as `v0.send(1)`.
pub fn expression(api: &Api, call: &Call) -> String {
    let operation = &api.operations[call.operation];
    let input = |index: usize| match operation.needs.get(index)? {
        Need::Handle(..) => Some(format!("v{}", call.inputs[index])),
        Need::OneOf(arguments) => Some(arguments[call.inputs[index]].clone()),
    };
    let mut pieces = operation.text.split('{');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let filled = piece.split_once('}').and_then(|(index, rest)| Some(input(index.parse().ok()?)? + rest));
        text + &filled.unwrap_or_else(|| format!("{{{piece}"))
    })
}

/// A variable that a thread borrows is borrowed mutably, since its type need not be `Sync`.
fn binding(api: &Api, program: &Program, variable: usize) -> String {
    let uses = || program.calls.iter().flat_map(|call| call.handles(api)).filter(|(used, _)| *used == variable);
    let is_lent = matches!(program.variables[variable].home, Home::Lent(_)) && uses().next().is_some();
    let is_mutable = is_lent || uses().any(|(_, access)| access == Access::Mut);
    format!("{}v{variable}", if is_mutable { "mut " } else { "" })
}

fn statement(api: &Api, program: &Program, call: &Call) -> String {
    let expression = expression(api, call);
    let names: Vec<_> = call.outputs.clone().map(|variable| binding(api, program, variable)).collect();
    let pattern = if names.len() == 1 { names.concat() } else { format!("({})", names.join(", ")) };
    match (names.is_empty(), api.operations[call.operation].is_optional) {
        (true, _) if call.times > 1 => format!("for _ in 0..{} {{ {expression}; }}", call.times),
        (true, _) => format!("{expression};"),
        (false, false) => format!("let {pattern} = {expression};"),
        (false, true) => format!("let Some({pattern}) = {expression} else {{ return }};"),
    }
}

fn statements(api: &Api, program: &Program, part: Part) -> Vec<String> {
    program.calls_in(part).map(|(_, call)| statement(api, program, call)).collect()
}

fn thread(api: &Api, program: &Program, thread: usize) -> Vec<String> {
    let uses: Vec<_> = program.calls_in(Part::Thread(thread)).flat_map(|(_, call)| call.handles(api)).collect();
    let is_only_read = |variable: &usize| {
        let mut its = uses.iter().filter(|(used, _)| used == variable).peekable();
        its.peek().is_some() && its.all(|(_, access)| *access == Access::Ref)
    };
    let lent = (0..program.variables.len()).filter(|variable| program.variables[*variable].home == Home::Lent(thread));
    let mut lines: Vec<_> = lent.filter(is_only_read).map(|it| format!("let v{it} = &mut v{it};")).collect();
    lines.extend(statements(api, program, Part::Thread(thread)));
    lines.extend(program.dropped_by(api, thread).iter().map(|variable| format!("drop(v{variable});")));
    lines
}

pub fn rust(api: &Api, program: &Program) -> String {
    let mut lines = statements(api, program, Part::Before);
    let threads = (0..program.threads).map(|number| thread(api, program, number)).filter(|lines| !lines.is_empty());
    let threads: Vec<_> = threads.map(|lines| format!("    scope.spawn(|| {{ {} }});", lines.join(" "))).collect();
    if !threads.is_empty() {
        lines.extend(["std::thread::scope(|scope| {".to_owned(), threads.join("\n"), "});".to_owned()]);
    }
    lines.extend(statements(api, program, Part::After));
    format!("the calls were:\n{}", lines.join("\n"))
}
