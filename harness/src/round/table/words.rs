//! Says what a step does.

use super::lines::Whereabouts;
use crate::model::{Object, Resource};
use crate::protocol::{Operation, Transfer};
use crate::round::trace::Step;

pub fn describe(step: &Step, held: bool, whereabouts: &Whereabouts) -> String {
    if let Some(io) = step.io.as_ref().filter(|_| whereabouts.own.is_some()) {
        let verb = match io.transfer {
            Transfer::Read => "read from",
            Transfer::Write => "write to",
            Transfer::Wait => "wait on",
            Transfer::Accept => "accept on",
            Transfer::Connect => "connect",
            Transfer::Close => "close",
        };
        return format!("{}{verb} {}", if held { "held back before " } else { "" }, io.label());
    }
    let verb = match step.operation {
        Operation::Read => "read",
        Operation::Write => "write",
        Operation::Load => "load",
        Operation::Store => "store",
        Operation::Update => "update",
        Operation::Lock => "lock",
        Operation::Unlock => "unlock",
        Operation::Wait => "wait on",
        Operation::Wake => "wake",
        Operation::Spawn => "start a thread",
        Operation::Join => "join a thread",
        Operation::Sleep => "sleep",
        Operation::Io => "input or output",
        Operation::Yield => "",
        Operation::Reorder => return "made to run its tasks in another order".to_owned(),
        Operation::NewWaker => return "polled with a waker that is then replaced".to_owned(),
        Operation::Short => return "short transfer".to_owned(),
        Operation::Fork if held => return "start a child, which holds every open descriptor until it execs".to_owned(),
        Operation::Fork => "start a child",
        Operation::ChildFirst => return "its child goes first".to_owned(),
        Operation::Await => return "await".to_owned(),
        Operation::Abort => return "abort a task".to_owned(),
        Operation::Select => return format!("select! takes branch {}", step.site + 1),
        Operation::Continue => return if held { "held back".to_owned() } else { "go on".to_owned() },
    };
    // std's locks and channels are made of atomics, but are better known by their own names.
    let call = step.calls.system_call().and_then(|call| match call {
        _ if call.contains("Guard") && call.contains("drop") => Some("unlock".to_owned()),
        _ if call.contains("RwLock") && step.operation != Operation::Wait => {
            method_name(call).map(|name| format!("{name}-lock"))
        }
        _ if call.contains("std::sync::") && step.operation != Operation::Wait => method_name(call),
        _ => None,
    });
    // So are a runtime's.
    let call = match &whereabouts.machinery {
        Some(name) if whereabouts.own.is_none() && held => return format!("held back in {name}"),
        Some(_) if step.operation != Operation::Wait => called_function(step),
        _ => call,
    };
    // A drop has no call in the source, so its row has to say what is dropped.
    let dropped = step.calls.dropped_type().filter(|_| call.as_deref() != Some("unlock") && whereabouts.own.is_some());
    let call = dropped.map(|name| format!("drop {name}")).or(call);
    let action = format!("{} {}", call.as_deref().unwrap_or(verb), object_name(step));
    let action = action.trim_end().trim_end_matches(" on");
    match step.operation {
        Operation::Yield => format!("made to yield at {action}").trim_end_matches(" at ").to_owned(),
        _ if held && whereabouts.machinery.is_some() => format!("held back in {action}"),
        _ if held => format!("held back before {action}"),
        _ => action.to_owned(),
    }
}

/// Such as `ACCOUNTS.savings`. Empty for nameless memory.
pub fn object_name(step: &Step) -> String {
    match &step.object {
        Some(Object { kind: Resource::Static, name, .. }) => {
            format!("{}{}", name.rsplit("::").next().unwrap_or(name), step.field)
        }
        Some(Object { kind: Resource::Memory, .. }) | None => String::new(),
        Some(object) => object.name.clone(),
    }
}

/// The function of a dependency that the project's code called.
pub fn called_function(step: &Step) -> Option<String> {
    let path = &step.calls.in_dependencies().last()?.frame.function;
    match method_name(path.trim_end_matches("::{{closure}}"))?.as_str() {
        "drop" if path.contains("Guard") && !path.contains("epoch") => Some("unlock".to_owned()),
        "poll" => Some("await".to_owned()),
        name => Some(name.to_owned()),
    }
}

/// `lock` from `std::sync::poison::mutex::Mutex<T>::lock`.
fn method_name(path: &str) -> Option<String> {
    let name = path.rsplit("::").next().filter(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'))?;
    (!name.starts_with("deref")).then(|| name.to_owned())
}
