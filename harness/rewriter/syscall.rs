//! Turns a system call in inline assembly into a call of a function, so that the runtime can treat it as libc's.

use crate::assembly::Syntax;
use crate::llvm::{Builder, Value};

/// None, with nothing changed, if the assembly uses other registers than a plain system call does.
pub fn replace(builder: &Builder, call: Value, constraints: &str, syntax: &Syntax) -> Option<()> {
    let (outputs, inputs): (Vec<_>, Vec<_>) =
        constraints.split(',').filter(|entry| !entry.starts_with('~')).partition(|entry| entry.starts_with('='));
    let outputs: Vec<_> = outputs.iter().map(|output| output.trim_start_matches(['=', '&'])).collect();
    let result_index = outputs.iter().position(|output| syntax.result.contains(output))?;
    if !call.is_plain_call()
        || outputs.iter().any(|output| !syntax.result.contains(output) && !syntax.clobbered.contains(output))
    {
        return None;
    }
    let mut arguments = syntax.inputs.map(|_| builder.number(64, 0));
    for (index, input) in inputs.iter().enumerate() {
        // A number stands for the register of that output.
        let register = input.parse().map_or(Some(input), |output: usize| outputs.get(output))?;
        arguments[syntax.inputs.iter().position(|names| names.contains(register))?] = call.operand(index as u32);
    }
    let word = builder.integer(64);
    let result = builder.call("__tsan_asm_syscall", word, &arguments.map(|argument| builder.convert(argument, word)));
    if outputs.len() == 1 {
        call.replace_with(builder.convert(result, call.type_of()));
    } else {
        let result = builder.convert(result, call.type_of().field(result_index as u32));
        call.replace_with(builder.record(call.type_of(), &[(result_index as u32, result)]));
    }
    Some(())
}
