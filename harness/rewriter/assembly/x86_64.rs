//! x86-64, in Intel's syntax or AT&T's.

use super::{Effect, Fence, Syntax, emits_bytes, parts};

pub static SYNTAX: Syntax = Syntax {
    comments: &["#", "//"],
    effect,
    fence,
    system_calls: &["syscall"],
    inputs: [&["{ax}"], &["{di}"], &["{si}"], &["{dx}"], &["{r10}"], &["{r8}"], &["{r9}"]],
    result: &["{ax}"],
    clobbered: &["{cx}", "{r11}"],
};

/// Their operand is written as memory, but they do not access it.
const ONLY_ADDRESS: [&str; 5] = ["lea", "nop", "prefetch", "clflush", "clwb"];
/// They reach memory, or other code, with no memory operand.
const IMPLICIT: &str =
    "call callq rep repe repz repne repnz movsb movsw movsq stosb stosw stosd stosl stosq lodsb lodsw
    lodsd lodsl lodsq cmpsb cmpsw cmpsq scasb scasw scasd scasl scasq maskmovdqu xlatb";

fn effect(statements: &[String]) -> Effect {
    let (mut most, mut is_locked) = (Effect::None, false);
    for statement in statements {
        // The prefix may stand as a statement of its own.
        if !is_locked {
            let (mnemonic, operands) = parts(statement);
            most = most.max(effect_of_one(mnemonic, operands));
        }
        is_locked = statement == "lock";
    }
    most
}

/// Some locked instructions are used as a faster fence.
fn fence(statements: &[String]) -> Option<Fence> {
    let whole = match statements {
        [whole] => whole.replace(',', " "),
        [prefix, rest] if prefix == "lock" => format!("lock {rest}").replace(',', " "),
        _ => return None,
    };
    let is_one = match whole.split_whitespace().collect::<Vec<_>>()[..] {
        ["mfence"] => true,
        ["lock", mnemonic, ref operands @ ..] => {
            let is_of_zero = matches!(operands, ["$0" | "$$0", _] | [.., "0"]);
            match mnemonic.trim_end_matches(['l', 'q']) {
                "not" => true,
                "or" | "add" => is_of_zero,
                _ => false,
            }
        }
        _ => false,
    };
    is_one.then_some(Fence::Full)
}

fn effect_of_one(mnemonic: &str, operands: &str) -> Effect {
    let is_thread_local = operands.contains("fs:");
    let has_memory_operand = operands.contains(['[', '(']) && !is_thread_local && !mnemonic.starts_with('.');
    if matches!(mnemonic, "syscall" | "sysenter") || mnemonic == "int" && operands.contains("0x80") {
        Effect::SystemCall
    } else if matches!(mnemonic, "lock" | "mfence") || mnemonic.starts_with("xchg") && has_memory_operand {
        Effect::Fence
    } else if mnemonic == "rep" && matches!(operands.trim(), "" | "nop") {
        // The old spelling of `pause`. Any other instruction after the prefix counts by itself.
        Effect::None
    } else if emits_bytes(mnemonic)
        || IMPLICIT.split_ascii_whitespace().any(|implicit| implicit == mnemonic)
        || has_memory_operand && !ONLY_ADDRESS.iter().any(|start| mnemonic.starts_with(start))
    {
        Effect::Memory
    } else {
        Effect::None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assembly_is_told_by_its_instructions() {
        let cases = [
            ("", Effect::None),
            ("/* ${0:q} [lock] */ # mfence", Effect::None),
            ("rep; nop", Effect::None),
            ("mov ${0:q}, rbx\ncpuid\nxchg ${0:q}, rbx", Effect::None),
            ("lea rax, [rip + 2f]\n2: prefetcht0 [rax]", Effect::None),
            ("nop\n.pushsection .note.probe\n.byte 1\n.popsection", Effect::None),
            ("mov rax, qword ptr fs:[0]", Effect::None),
            ("lock not qword ptr [${0:q}]", Effect::Fence),
            ("lock; addl $0,(%rsp)", Effect::Fence),
            ("1: xchgl %eax, (%rdi)", Effect::Fence),
            ("MFENCE", Effect::Fence),
            ("mov [rdi], rax\nmfence", Effect::Memory),
            ("rep; movsb", Effect::Memory),
            (".byte 0x0f, 0xae, 0xf0", Effect::Memory),
            ("mov eax, 39; syscall", Effect::SystemCall),
        ];
        for (text, expected) in cases {
            assert_eq!(SYNTAX.effect(text), expected, "{text}");
        }
        for fence in ["mfence", "lock not qword ptr [${0:q}]", "lock; addl $0,(%rsp)", "lock or dword ptr [rsp], 0"] {
            assert_eq!(SYNTAX.lone_fence(fence), Some(Fence::Full), "{fence}");
        }
        for other in ["lock xadd [rdi], eax", "lock or dword ptr [rdi], 1", "lock not byte ptr [rdi]; mov al, [rsi]"] {
            assert_eq!(SYNTAX.lone_fence(other), None, "{other}");
        }
        assert!(SYNTAX.is_lone_syscall(" syscall # getpid\n") && !SYNTAX.is_lone_syscall("syscall; ret"));
    }
}
