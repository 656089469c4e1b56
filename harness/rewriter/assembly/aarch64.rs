//! aarch64.

use super::{Effect, Fence, Syntax, emits_bytes, parts};

pub static SYNTAX: Syntax = Syntax {
    comments: &["//"],
    effect,
    fence,
    system_calls: &["svc 0", "svc #0", "svc 0x0", "svc #0x0"],
    inputs: [
        &["{x8}", "{w8}"],
        &["{x0}", "{w0}"],
        &["{x1}", "{w1}"],
        &["{x2}", "{w2}"],
        &["{x3}", "{w3}"],
        &["{x4}", "{w4}"],
        &["{x5}", "{w5}"],
    ],
    result: &["{x0}", "{w0}"],
    clobbered: &[],
};

// How mnemonics begin. Suffixes give the ordering and the size.
const EXCLUSIVE_LOADS: &str = "ldx ldax";
const EXCLUSIVE_STORES: &str = "stx stlx";
const OTHER_ATOMICS: &str =
    "dmb dsb ldar ldap ldiap ldlar stl stilp cas swp ldadd ldclr ldeor ldset ldsm ldum stadd stclr
    steor stset stsm stum";

fn is_among(starts: &str, statement: &str) -> bool {
    starts.split_ascii_whitespace().any(|start| statement.starts_with(start))
}

fn effect(statements: &[String]) -> Effect {
    let has_any = |starts| statements.iter().any(|statement| is_among(starts, statement));
    // The load has told the runtime of the pair. A call in between could make the store fail every time.
    if has_any(EXCLUSIVE_STORES) && !has_any(EXCLUSIVE_LOADS) {
        return Effect::None;
    }
    let effect_of_one = |statement: &String| match parts(statement) {
        ("svc", _) => Effect::SystemCall,
        _ if [EXCLUSIVE_LOADS, EXCLUSIVE_STORES, OTHER_ATOMICS].iter().any(|starts| is_among(starts, statement)) => {
            Effect::Fence
        }
        ("bl" | "blr" | "dc", _) => Effect::Memory,
        (mnemonic, _) if emits_bytes(mnemonic) => Effect::Memory,
        // Other instructions have brackets for the lane of a vector.
        (mnemonic, operands) if is_among("ld st cpy set", mnemonic) && operands.contains('[') => Effect::Memory,
        _ => Effect::None,
    };
    statements.iter().map(effect_of_one).max().unwrap_or(Effect::None)
}

fn fence(statements: &[String]) -> Option<Fence> {
    let mut barriers = statements.iter().map(|statement| parts(statement)).filter(|(mnemonic, _)| *mnemonic != "isb");
    match (barriers.next()?, barriers.next()) {
        (("dmb" | "dsb", option), None) if option.ends_with("ld") => Some(Fence::Acquire),
        // It orders only the stores before it, so this assumes a little more.
        (("dmb" | "dsb", option), None) if option.ends_with("st") => Some(Fence::Release),
        (("dmb" | "dsb", _), None) => Some(Fence::Full),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assembly_is_told_by_its_instructions() {
        let cases = [
            ("isb sy // dmb ish", Effect::None),
            ("mrs ${0}, tpidr_el0\nprfm pldl1keep, [x0]\nmov x1, v0.d[1]", Effect::None),
            ("stlxr w1, x2, [x0]", Effect::None),
            ("ldaxr x1, [x0]", Effect::Fence),
            ("2: ldxp x0, x1, [x2]\nstxp w3, x0, x1, [x2]\ncbnz w3, 2b", Effect::Fence),
            ("CASPAL x0, x1, x2, x3, [x4]", Effect::Fence),
            ("stlr wzr, [x0]", Effect::Fence),
            ("ldp x0, x1, [x2, #16]; dmb ishld", Effect::Memory),
            (".inst 0xd5033bbf", Effect::Memory),
            ("mov x8, #172; svc #0", Effect::SystemCall),
        ];
        for (text, expected) in cases {
            assert_eq!(SYNTAX.effect(text), expected, "{text}");
        }
        let fences = ["dmb ish", "dsb sy; isb", "dmb ishld", "dmb st", "dmb ish; ldr x0, [x1]", "isb"];
        let kinds = [Some(Fence::Full), Some(Fence::Full), Some(Fence::Acquire), Some(Fence::Release), None, None];
        assert_eq!(fences.map(|text| SYNTAX.lone_fence(text)), kinds);
        assert!(SYNTAX.is_lone_syscall(" svc #0 // getpid\n") && !SYNTAX.is_lone_syscall("svc 0; ret"));
    }
}
